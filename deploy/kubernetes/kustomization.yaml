# docs/deployment.md has the commands. It takes Kubernetes 1.27 or later, to number the pods from 1.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - nodes.yaml
  - services.yaml
  - cli.yaml
images:
  - name: raftbus
    newName: raftbus # where you have pushed it
    newTag: 0.1.0
