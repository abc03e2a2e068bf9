# A Gateway, a route and a backend. Once the Gateway is programmed:
#   curl "$(kubectl get gateway hello -o jsonpath='{.status.addresses[0].value}')"
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: { name: hello }
spec:
  gatewayClassName: chancery
  listeners:
    - { name: http, protocol: HTTP, port: 80 }
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: { name: hello }
spec:
  parentRefs: [name: hello]
  rules:
    - backendRefs: [{ name: hello, port: 80 }]
---
apiVersion: v1
kind: Service
metadata: { name: hello }
spec:
  selector: { app: hello }
  ports: [{ port: 80, targetPort: 8080 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: hello }
spec:
  replicas: 2
  selector: { matchLabels: { app: hello } }
  template:
    metadata: { labels: { app: hello } }
    spec:
      terminationGracePeriodSeconds: 10
      containers:
        - name: hello
          image: busybox:latest
          imagePullPolicy: IfNotPresent
          command: [sh, -c, "echo hello > /tmp/index.html && exec httpd -f -p 8080 -h /tmp"]
          readinessProbe: { httpGet: { port: 8080 }, periodSeconds: 2 }
          # It goes on answering while the proxies learn that it is leaving.
          lifecycle: { preStop: { sleep: { seconds: 5 } } }
