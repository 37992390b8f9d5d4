# A pod that joins its node's arbiter. Its own image needs no cugate: an init container lends it the binary.
apiVersion: v1
kind: Pod
metadata:
  name: server
spec:
  securityContext:
    # Root would count as the arbiter's operator.
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    supplementalGroups: [7100]
  initContainers:
    - name: cugate
      image: cugate:0.1.0
      command: [cp, /usr/local/bin/cugate, /opt/cugate/cugate]
      volumeMounts:
        - name: cugate
          mountPath: /opt/cugate
  containers:
    - name: server
      image: my-server:latest
      command: [/opt/cugate/cugate, run, --priority=10, --memory=16GiB, --, python, serve.py]
      env:
        - name: CUGATE_DIR
          value: /run/cugate
        - name: CUGATE_CACHE
          value: /opt/cugate/cache
        - name: CUGATE_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
      resources:
        limits:
          nvidia.com/gpu: 1
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
      volumeMounts:
        - name: cugate
          mountPath: /opt/cugate
        - name: runtime
          mountPath: /run/cugate
          readOnly: true
  volumes:
    - name: cugate
      emptyDir: {}
    - name: runtime
      hostPath:
        path: /run/cugate
        type: Directory
