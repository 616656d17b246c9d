apiVersion: apps/v1
kind: Deployment
metadata:
  name: rankwised
spec:
  replicas: 3
  selector:
    matchLabels: {app.kubernetes.io/name: rankwised}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: rankwised}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: rankwised}
      containers:
        - name: rankwised
          image: rankwise
          args: [--tls-cert=/tls/tls.crt, --tls-key=/tls/tls.key, --memory=4GiB, --cache-size=1GiB]
          env:
            - name: RANKWISE_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: rankwise, key: database-url}
            - name: RANKWISE_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: rankwise, key: admin-token}
          ports:
            - {name: https, containerPort: 7447}
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 7Gi}
          # Only the start asks for the store. With /readyz as the readiness probe, an outage of Postgres would take
          # every replica out of service, though each can still answer from its cache.
          startupProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          lifecycle:
            # The Service takes a moment to stop sending new connections here.
            preStop:
              exec: {command: [sleep, "5"]}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: rankwise-tls, defaultMode: 288} # 0440
---
apiVersion: v1
kind: Service
metadata:
  name: rankwised
spec:
  selector: {app.kubernetes.io/name: rankwised}
  ports:
    - {name: https, port: 7447, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: rankwised
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: rankwised}
