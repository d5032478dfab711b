apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: raftbus
spec:
  serviceName: raftbus-nodes
  replicas: 3
  ordinals:
    start: 1
  # No node is ready without a majority, so none can wait for another to be.
  podManagementPolicy: Parallel
  # Time for a node to catch up before a rolling update takes the next.
  minReadySeconds: 30
  selector:
    matchLabels:
      app.kubernetes.io/name: raftbus
  template:
    metadata:
      labels:
        app.kubernetes.io/name: raftbus
    spec:
      terminationGracePeriodSeconds: 60 # above drain_timeout
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
        sysctls:
          - { name: net.ipv4.ip_unprivileged_port_start, value: "443" }
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: raftbus
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: raftbus
      containers:
        - name: raftbus
          image: raftbus
          args: [serve, --config, /etc/raftbus/$(POD_NAME)/raftbus.conf]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          ports:
            - { name: amqps, containerPort: 5671 }
            - { name: https, containerPort: 443 }
            - { name: peers, containerPort: 7671 }
            - { name: metrics, containerPort: 9671 }
          startupProbe:
            httpGet: { path: /$health/live, port: metrics }
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: { path: /$health/live, port: metrics }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /$health, port: metrics }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          resources:
            requests: { cpu: "2", memory: 2Gi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # Whole volumes, since a subPath would never see a renewed certificate.
          volumeMounts:
            - { name: data, mountPath: /var/lib/raftbus }
            - { name: raftbus-1, mountPath: /etc/raftbus/raftbus-1, readOnly: true }
            - { name: raftbus-2, mountPath: /etc/raftbus/raftbus-2, readOnly: true }
            - { name: raftbus-3, mountPath: /etc/raftbus/raftbus-3, readOnly: true }
      volumes: # 288 is the mode 0440
        - { name: raftbus-1, secret: { secretName: raftbus-1, defaultMode: 288 } }
        - { name: raftbus-2, secret: { secretName: raftbus-2, defaultMode: 288 } }
        - { name: raftbus-3, secret: { secretName: raftbus-3, defaultMode: 288 } }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 50Gi
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: raftbus
spec:
  # A partition has three replicas, however many nodes there are.
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: raftbus
