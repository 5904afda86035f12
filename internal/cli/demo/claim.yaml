apiVersion: metal.ironcore.dev/v1alpha1
kind: ServerClaim
metadata: {name: search, namespace: shop}
spec:
  power: "On"
  image: registry.example.com/os/linux:1
