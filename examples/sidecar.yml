# A service with breakerbox before it in each pod, for Kubernetes 1.30 or later. See docs/reference/deploying.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {app: orders}
  template:
    metadata:
      labels: {app: orders}
    spec:
      # The service's wait below, and then time for it to stop.
      terminationGracePeriodSeconds: 60
      containers:
        # Not among initContainers: a sidecar there is stopped after the service, and this one must drain before.
        - name: breakerbox
          image: registry.example.com/breakerbox:1
          args:
            - gateway
            - --upstream=http://127.0.0.1:9001
            - --listen=:8080
            # Probes come to the pod's address, and there the admin port needs a token.
            - --admin=:9090
            - --log-format=json
          env:
            - name: BREAKERBOX_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: breakerbox, key: token}
            - {name: BREAKERBOX_DEFAULT_FILTERS, value: PreserveHostHeader}
            - {name: BREAKERBOX_LIMITS_DRAIN_TIMEOUT, value: 30s}
            # Without a CPU limit, there would be one for each of the node's cores.
            - {name: BREAKERBOX_WORKERS, value: "2"}
          ports:
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 9090}
          livenessProbe:
            httpGet: {path: /actuator/health/liveness, port: admin}
          readinessProbe:
            httpGet: {path: /actuator/health/readiness, port: admin}
            periodSeconds: 2
          lifecycle:
            # New connections arrive until every node has dropped this pod.
            preStop:
              sleep: {seconds: 10}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
        - name: orders
          image: registry.example.com/orders:1
          # The gateway is ready whatever its upstream does, so this keeps traffic off a pod that is starting.
          readinessProbe:
            tcpSocket: {port: 9001}
            periodSeconds: 2
          lifecycle:
            # The gateway's wait and its drain.
            preStop:
              sleep: {seconds: 40}
---
apiVersion: v1
kind: Service
metadata:
  name: orders
spec:
  selector: {app: orders}
  ports:
    - {name: http, port: 80, targetPort: http}
