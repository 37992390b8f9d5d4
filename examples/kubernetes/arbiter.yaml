# One arbiter on each GPU node. Its policy is the ConfigMap `cugate-policy`.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: cugate
  namespace: cugate
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: cugate
  template:
    metadata:
      labels:
        app.kubernetes.io/name: cugate
    spec:
      automountServiceAccountToken: false
      nodeSelector:
        nvidia.com/gpu.present: "true"
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      securityContext:
        # Root, because the kubelet makes the folder on the host root's. It keeps no capability.
        runAsUser: 0
        runAsGroup: 7100
      containers:
        - name: arbiter
          image: cugate:0.1.0
          command: [cugate, serve, --policy=/etc/cugate/policy.wasm, --group=7100, --max-priority=10]
          env:
            - name: CUGATE_DIR
              value: /run/cugate
            - name: CUGATE_CACHE
              value: /var/cache/cugate/private
          readinessProbe:
            exec:
              command: [cugate, status]
          resources:
            # No CPU limit: while the arbiter is throttled, no gate moves.
            requests:
              cpu: 250m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: runtime
              mountPath: /run/cugate
            # The whole volume: a subPath mount would never see a change.
            - name: policy
              mountPath: /etc/cugate
              readOnly: true
            - name: cache
              mountPath: /var/cache/cugate
      volumes:
        - name: runtime
          hostPath:
            path: /run/cugate
            type: DirectoryOrCreate
        - name: policy
          configMap:
            name: cugate-policy
        - name: cache
          emptyDir: {}
