# Each handler is a runtime that `agentbox install containerd` or `agentbox install crio` registers.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: agentbox
handler: agentbox
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: agentbox-strict
handler: agentbox-strict
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: agentbox-dev
handler: agentbox-dev
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: agentbox-service
handler: agentbox-service
---
# These two handlers are registered only on a node that has the wall's engine.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: agentbox-gvisor
handler: agentbox-gvisor
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: agentbox-wasm
handler: agentbox-wasm
