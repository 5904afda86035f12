apiVersion: k8gb.io/v1beta1
kind: ZoneDelegation
metadata:
  name: cloud-example-com
spec:
  parentZone: example.com
  loadBalancedZone: cloud.example.com
  dnsZoneNegTTL: 30
---
apiVersion: k8gb.io/v1beta1
kind: Gslb
metadata:
  name: storefront
  namespace: shop
  annotations:
    # With an ingress controller, the addresses come from the Ingress's status.
    k8gb.io/exposed-ip-addresses: 198.51.100.10,198.51.100.11
spec:
  strategy:
    type: roundRobin
  ingress:
    rules:
      - host: shop.cloud.example.com
        http:
          paths:
            - path: /
              pathType: Prefix
              backend:
                service:
                  name: storefront
                  port:
                    name: http
---
apiVersion: v1
kind: Service
metadata:
  name: storefront
  namespace: shop
spec:
  ports:
    - name: http
      port: 80
---
# berth up has no nodes, so this stands for a ready pod. Set ready to false to see the answer change.
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: storefront
  namespace: shop
  labels:
    kubernetes.io/service-name: storefront
addressType: IPv4
ports:
  - name: http
    port: 8080
endpoints:
  - addresses: [192.0.2.10]
    conditions:
      ready: true
