//go:build e2e

package e2e

import (
	"context"
	"flag"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/api"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/test/harness"
)

var screenshots = flag.String("screenshots", "", "a folder for pictures of the page")

// browser is a tab of headless Chromium.
type browser struct {
	testing.TB

	tab context.Context
	mu  sync.Mutex
	// requests has every URL that the page has asked for, and exceptions what its scripts have thrown.
	requests, exceptions []string
}

func newBrowser(t testing.TB) *browser {
	t.Helper()
	process, stop := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.NoSandbox, chromedp.WSURLReadTimeout(harness.Timeout),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	tab, closeTab := chromedp.NewContext(process)
	t.Cleanup(func() { closeTab(); stop() })
	b := &browser{TB: t, tab: tab}
	requests, exceptions := chromedp.Events(tab, network.RequestWillBeSent), chromedp.Events(tab, runtime.ExceptionThrown)
	go collect(b, &b.requests, requests, func(event network.EventRequestWillBeSent) string { return event.Request.URL })
	go collect(b, &b.exceptions, exceptions, func(event runtime.EventExceptionThrown) string {
		return event.ExceptionDetails.Exception.Description
	})
	b.do(chromedp.EmulateViewport(1280, 860))
	return b
}

func collect[E any](b *browser, into *[]string, events iter.Seq2[E, error], text func(E) string) {
	for event, err := range events {
		if err == nil {
			b.mu.Lock()
			*into = append(*into, text(event))
			b.mu.Unlock()
		}
	}
}

func (b *browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	harness.Must(b, chromedp.Do(b.tab, actions...))
}

func (b *browser) value(expression string) string {
	b.Helper()
	text, err := chromedp.Run(b.tab, chromedp.Evaluate[string]("String("+expression+")"))
	harness.Must(b, err)
	return text
}

// awaitText takes the text of an element with its spaces squeezed.
func (b *browser) awaitText(selector string, parts ...string) {
	b.Helper()
	harness.EventuallyWithin(b, harness.Timeout, func() error {
		output := strings.Join(strings.Fields(b.value(fmt.Sprintf("document.querySelector(%q)?.innerText", selector))), " ")
		return harness.Contains(output, parts...)
	})
}

func (b *browser) scheme(name string) {
	b.Helper()
	media := emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: name}}}
	_, err := chromedp.Call(b.tab, emulation.SetEmulatedMedia, media)
	harness.Must(b, err)
}

func (b *browser) picture(name string) {
	b.Helper()
	if *screenshots != "" {
		image, err := chromedp.Run(b.tab, chromedp.FullScreenshot(100))
		harness.Must(b, err, os.WriteFile(filepath.Join(*screenshots, name+".png"), image, 0o600))
	}
}

func card(title string) string { return fmt.Sprintf("section[aria-label='%s']", title) }

func TestPageInABrowser(t *testing.T) {
	hub, b := harness.MustUp(t, t.TempDir(), "-f", inRoot("examples/quickstart")), newBrowser(t)
	address, _, _ := strings.Cut(hub.Page(t), "#")
	b.do(chromedp.Navigate(address))
	b.awaitText("main", "needs you to sign in")
	b.do(chromedp.Navigate(hub.Page(t)))
	b.awaitText(card("Sites"), "dublin", "virginia")
	b.awaitText(card("Servers"), "Available 1", "Reserved 3")
	b.awaitText(card("Traffic"), "shop.cloud.example.com", "local 100%")
	b.awaitText(card("Databases"), "shop/catalogue")
	const dotLabels = `[...document.querySelectorAll(".grid .dot")].map((dot) => dot.ariaLabel)`
	harness.Must(t, harness.Equal("the address", b.value("location.href"), address),
		harness.Equal("the grid", b.value(dotLabels), "not chosen,chosen,chosen,not chosen"))

	t.Log("dark mode")
	background := "getComputedStyle(document.body).backgroundColor"
	b.scheme("light")
	light := b.value(background)
	b.picture("light")
	b.scheme("dark")
	harness.Must(t, harness.Equal("it differs", b.value(background) != light, true))
	b.picture("dark")

	t.Log("by keyboard, and live, with the focus kept")
	b.do(chromedp.KeyEvent("/"), chromedp.KeyEvent("search-2"), chromedp.KeyEvent(kb.Tab))
	harness.Must(t, harness.Equal("the focus", b.value("document.activeElement.innerText"), "shop/search-2"))
	b.do(chromedp.KeyEvent(kb.Enter))
	b.awaitText("dialog", "ServerClaim shop/search-2 Waiting 1 match: 1 reserved", "rack-b1")
	b.picture("explanation")
	harness.Must(t, hub.Client.Delete(t.Context(), &metalv1.ServerClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "search-1"}}))
	b.awaitText("dialog", "Ready holds server rack-b1")
	b.do(chromedp.KeyEvent(kb.Escape))
	b.awaitText("main :focus", "shop/search-2")
	b.do(chromedp.KeyEvent("/"), chromedp.KeyEvent(kb.End), chromedp.KeyEvent(strings.Repeat(kb.Backspace, 8)), chromedp.KeyEvent(kb.Tab))

	t.Log("users' text, and Secrets")
	const markup = "<img src=x onerror=alert(1)>"
	hub.MustApply(t, "{apiVersion: v1, kind: Secret, metadata: {name: private}, stringData: {password: hunter2}}",
		fmt.Sprintf(`{apiVersion: cluster.open-cluster-management.io/v1beta1, kind: Placement, metadata: {name: odd},
  spec: {predicates: [{requiredClusterSelector: {celSelector: {celExpressions: [%q]}}}]}}`, markup))
	b.awaitText(card("Not ready"), markup)
	harness.Must(t,
		harness.Equal("the focus after a redraw", b.value("document.activeElement.innerText"), "dublin"),
		harness.Equal("images", b.value(`document.querySelectorAll("main img").length`), "0"),
		harness.Equal("a Secret shows", strings.Contains(b.value("document.body.innerText"), "private"), false),
	)

	b.mu.Lock()
	defer b.mu.Unlock()
	for _, request := range b.requests {
		harness.Must(t, harness.Equal(request+" is berth's own", strings.HasPrefix(request, address), true))
	}
	harness.Must(t, harness.Equal("exceptions", b.exceptions, nil), harness.Equal("requests were seen", len(b.requests) > 0, true))
}

func TestPageLinkSignsInOnce(t *testing.T) {
	hub := harness.MustUp(t, t.TempDir(), "-f", inRoot("examples/quickstart"))
	page := harness.MustStart(t, harness.Berth(), "page", "--listen=127.0.0.1:0", "--data-dir", hub.Dir)
	harness.Must(t, page.AwaitOutput("\n"))
	link := regexp.MustCompile(`http\S+`).FindString(page.Stdout.String())
	first := newBrowser(t)
	first.do(chromedp.Navigate(link))
	first.awaitText(card("Sites"), "dublin")
	first.do(chromedp.Reload())
	first.awaitText(card("Sites"), "dublin")
	second := newBrowser(t)
	second.do(chromedp.Navigate(link))
	second.awaitText("main", "Each link works once")
}

// BenchmarkPage opens the page of a hub with 10,000 servers.
func BenchmarkPage(b *testing.B) {
	const servers = 10_000
	hub, page := harness.MustUp(b, b.TempDir(), "--controllers=metal"), newBrowser(b)
	var group errgroup.Group
	group.SetLimit(32)
	for i := range servers {
		group.Go(func() error {
			name := fmt.Sprintf("s%05d", i)
			return hub.Client.Create(b.Context(), &metalv1.Server{
				ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{api.InventoryOnlyAnnotation: "true"}},
				Spec:       metalv1.ServerSpec{SystemUUID: name},
			})
		})
	}
	harness.Must(b, group.Wait())
	page.do(chromedp.Navigate(hub.Page(b)))
	page.awaitText("#summary", "10,000 ready")
	// The hub is still collecting the garbage of those writes, which the figures should not include.
	time.Sleep(5 * time.Second)
	timed := func(unit, want string, actions ...chromedp.Action[chromedp.Void]) {
		start := time.Now()
		page.do(actions...)
		page.awaitText("body", want)
		b.ReportMetric(time.Since(start).Seconds(), unit)
	}
	timed("open-s", "Available 10,000", chromedp.Reload())
	hub.MustApply(b, `{apiVersion: metal.ironcore.dev/v1alpha1, kind: Server,
  metadata: {name: new, annotations: {berth.dev/inventory-only: "true"}}, spec: {systemUUID: new}}`)
	timed("change-s", "Available 10,001")
	timed("filter-s", "s09999", chromedp.KeyEvent("/s0999"))
	timed("explain-s", "Server s09990", chromedp.KeyEvent(kb.Tab+kb.Enter))
	b.ReportMetric(0, "ns/op")
}
