# Runs /data/jobs.jsonl as 8 shards, 4 at a time, on Kubernetes 1.33 or later. It needs:
#
#   the image of examples/Dockerfile, where the cluster can pull it
#   a ReadWriteMany claim, cosmos-data, that holds the list and its inputs
#   kubectl create secret generic cosmos --from-literal=HF_TOKEN=...
apiVersion: batch/v1
kind: Job
metadata:
  name: cosmos
spec:
  completionMode: Indexed
  completions: 8 # the N of --shard auto/N below
  parallelism: 4
  # A retry runs only what is not finished.
  backoffLimitPerIndex: 2
  # Two pods never run one shard: the new one starts once the old has saved its state.
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      # Pre-emption and eviction use up no retries.
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
      # A retry would not mend a bad list or flag (2), nor change the guard's mind (3).
      - action: FailIndex
        onExitCodes: {containerName: cosmos, operator: In, values: [2, 3]}
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: cosmos
          image: cosmos:latest # as you pushed it
          args: [batch, jobs.jsonl, --output-dir, clips, --device, cuda, --shard, auto/8]
          envFrom:
            - secretRef: {name: cosmos}
          resources:
            limits:
              nvidia.com/gpu: 1
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: cosmos-data}
