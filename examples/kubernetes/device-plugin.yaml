# Has NVIDIA's device plug-in offer each GPU four times, so that up to four pods land on it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: gpu-sharing
  namespace: nvidia-device-plugin
data:
  config: |
    version: v1
    sharing:
      timeSlicing:
        failRequestsGreaterThanOne: true
        resources:
          - name: nvidia.com/gpu
            replicas: 4
