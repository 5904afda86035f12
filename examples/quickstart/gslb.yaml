apiVersion: ohmyglb.absa.oss/v1beta1
kind: Gslb
metadata:
  name: storefront
  namespace: shop
spec:
  strategy: roundRobin
  ingress:
    rules:
      - host: shop.cloud.example.com
        http:
          paths:
            - path: /
              backend:
                serviceName: storefront
                servicePort: http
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
# berth up has no nodes, so this stands for a ready pod. Set ready to false to see the health change.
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
