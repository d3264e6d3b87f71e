# No securityContext is needed: the runtime class takes away the network, the writable root and all privilege.
apiVersion: v1
kind: Pod
metadata:
  name: agentbox-example
  annotations:
    agentbox.pids: "256" # a pod may tighten any setting
spec:
  runtimeClassName: agentbox
  restartPolicy: Never
  automountServiceAccountToken: false
  containers:
    - name: job
      image: busybox:1
      workingDir: /work
      command:
        - sh
        - -c
        - |
          echo "addresses:" $(ip -o -4 address | cut -d ' ' -f 2)
          echo "pids limit: $(cat /sys/fs/cgroup/pids.max)"
          touch /new 2>&1
          touch result && echo "/work is writable"
      resources:
        limits:
          cpu: 500m
          memory: 256Mi
      volumeMounts:
        - name: work
          mountPath: /work
  volumes:
    - name: work
      emptyDir: {}
