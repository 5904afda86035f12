package topology

import (
	"testing"

	"berth.dev/berth/internal/controller/rabbitmq/management"
)

func TestLimitOfANamespace(t *testing.T) {
	ref := reference{Namespace: "brokers", Cluster: "mq"}
	for _, test := range []struct {
		list, namespace, vhost string
		want                   bool
	}{
		{"shop=orders, shop = /", "shop", "orders", true},
		{"shop=orders, shop = /", "shop", "/", true},
		{"shop=orders\r\nblog=posts\n", "blog", "posts", true},
		{"shop=orders,blog=posts", "shop", "posts", false},
		{"shop=orders", "shop", "orders-2", false},
		{"shop=orders", "blog", "orders", false},
		{"shop=orders", "brokers", "anything", true},
		{"*={namespace}, *={namespace}.*", "shop", "shop.eu", true},
		{"*={namespace}, *={namespace}.*", "shop", "shop-eu", false},
		{"shop=*", "shop", "anything", true},
		{"shop:orders", "shop", "orders", false},
		{"shop", "shop", "shop", false},
		{"", "shop", "/", false},
	} {
		limit, isLimited := limitOf(ref, map[string]string{vhostsAnnotation: test.list}, test.namespace)
		if got := !isLimited || limit.allows(test.vhost); got != test.want {
			t.Errorf("%+v: got %t", test, got)
		}
	}
	if _, isLimited := limitOf(ref, nil, "shop"); isLimited {
		t.Error("a broker with no annotation has a limit")
	}
}

func TestURIsOfALimitedNamespace(t *testing.T) {
	for uri, want := range map[string]bool{
		"amqp:///own":                   true,
		"amqp:///own%2Fsub":             true,
		"amqps://ana:pw@mq.example/any": true,
		"amqp://":                       false,
		"amqp:///":                      false,
		"amqp:///other":                 false,
		"amqp://guest@/other":           false,
		"amqp://localhost/own":          false,
		"amqp://ana:pw@:5672/other":     false,
	} {
		for _, setting := range []string{"uri", "src-uri", "dest-uri"} {
			parameter := management.Parameter{Value: management.Table{setting: []string{"amqp:///own", uri}}}
			if err := (vhostLimit{"own", "own/*"}).checkURIs(parameter); (err == nil) != want {
				t.Errorf("%s as %s: got %v", uri, setting, err)
			}
		}
	}
}
