# kubectl create secret generic rankwise --from-file=database-url --from-file=admin-token
# kubectl create secret tls rankwise-tls --cert=cert.pem --key=key.pem
# kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - rankwised.yaml
images:
  # Add newName: with the place to which you pushed the image of deploy/container/Dockerfile.
  - name: rankwise
    newTag: 0.2.0
