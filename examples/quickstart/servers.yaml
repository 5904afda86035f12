# Inventory-only servers are plain records: berth contacts no BMC for them.
apiVersion: metal.ironcore.dev/v1alpha1
kind: Server
metadata:
  name: rack-a1
  labels:
    rack: a
  annotations:
    berth.dev/inventory-only: "true"
spec:
  systemUUID: 00000000-0000-4000-8000-0000000000a1
---
apiVersion: metal.ironcore.dev/v1alpha1
kind: Server
metadata:
  name: rack-a2
  labels:
    rack: a
  annotations:
    berth.dev/inventory-only: "true"
spec:
  systemUUID: 00000000-0000-4000-8000-0000000000a2
---
apiVersion: metal.ironcore.dev/v1alpha1
kind: Server
metadata:
  name: rack-b1
  labels:
    rack: b
    gpu: "true"
  annotations:
    berth.dev/inventory-only: "true"
spec:
  systemUUID: 00000000-0000-4000-8000-0000000000b1
---
apiVersion: metal.ironcore.dev/v1alpha1
kind: Server
metadata:
  name: rack-b2
  labels:
    rack: b
  annotations:
    berth.dev/inventory-only: "true"
spec:
  systemUUID: 00000000-0000-4000-8000-0000000000b2
---
# By label.
apiVersion: metal.ironcore.dev/v1alpha1
kind: ServerClaim
metadata:
  name: web
  namespace: shop
spec:
  power: "On"
  image: registry.example.com/os/linux:1
  serverSelector:
    matchLabels:
      rack: a
---
# By name.
apiVersion: metal.ironcore.dev/v1alpha1
kind: ServerClaim
metadata:
  name: database
  namespace: shop
spec:
  power: "On"
  image: registry.example.com/os/linux:1
  serverRef:
    name: rack-a2
---
# Two claims want the one GPU server. The second waits, and says why.
apiVersion: metal.ironcore.dev/v1alpha1
kind: ServerClaim
metadata:
  name: search-1
  namespace: shop
spec:
  power: "On"
  image: registry.example.com/os/linux:1
  serverSelector:
    matchLabels:
      gpu: "true"
---
apiVersion: metal.ironcore.dev/v1alpha1
kind: ServerClaim
metadata:
  name: search-2
  namespace: shop
spec:
  power: "On"
  image: registry.example.com/os/linux:1
  serverSelector:
    matchLabels:
      gpu: "true"
