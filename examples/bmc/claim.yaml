# Takes one of the servers that berth sim bmc simulates. See docs/bmc.md.
apiVersion: metal.ironcore.dev/v1alpha1
kind: ServerClaim
metadata:
  name: web
spec:
  power: "On"
  image: registry.example.com/os/linux:1
  serverSelector:
    matchLabels:
      berth.dev/simulated: "true"
