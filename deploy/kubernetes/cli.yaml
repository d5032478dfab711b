# The command line, where the nodes' names resolve: kubectl exec raftbus-cli -- raftbus cluster status
# Whoever can run commands in it is an operator, so delete it and its secret when you are done.
apiVersion: v1
kind: Pod
metadata:
  name: raftbus-cli
spec:
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 0
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    fsGroup: 10001
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: cli
      image: raftbus
      command: [sleep, infinity]
      env:
        - { name: RAFTBUS_CONTEXT, value: /operator/context.json }
      resources:
        requests: { cpu: 10m, memory: 64Mi }
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      volumeMounts:
        - { name: operator, mountPath: /operator, readOnly: true }
  volumes: # 288 is the mode 0440
    - { name: operator, secret: { secretName: raftbus-operator, defaultMode: 288 } }
