# Serves one model inside the cluster, at http://cosmos:8000/v1. It needs:
#
#   the image of examples/Dockerfile, where the cluster can pull it
#   a claim, cosmos-serve, for the model and the queue
#   kubectl create secret generic cosmos-serve --from-literal=HF_TOKEN=... --from-literal=COSMOS_API_KEY=...
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cosmos
spec:
  # A queue has one server. The new pod starts once the old has saved its job and given up the GPU.
  replicas: 1
  strategy: {type: Recreate}
  progressDeadlineSeconds: 3600 # the first start downloads the model
  selector:
    matchLabels: {app: cosmos}
  template:
    metadata:
      labels: {app: cosmos}
    spec:
      terminationGracePeriodSeconds: 60
      # Kubernetes would name its variables for the Service COSMOS_*, as cosmos names its own.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: cosmos
          image: cosmos:latest # as you pushed it
          args: [serve, --model, 2b, --device, cuda, --listen, "0.0.0.0:8000", --state-dir, /data/queue]
          envFrom:
            - secretRef: {name: cosmos-serve}
          ports:
            - {name: http, containerPort: 8000}
          # /health answers once the GPU is open, and all through a download. /ready waits for the model.
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /ready, port: http}
            timeoutSeconds: 10
          resources:
            limits:
              nvidia.com/gpu: 1
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: cosmos-serve}
---
apiVersion: v1
kind: Service
metadata:
  name: cosmos
spec:
  selector: {app: cosmos}
  ports:
    - {name: http, port: 8000, targetPort: http}
