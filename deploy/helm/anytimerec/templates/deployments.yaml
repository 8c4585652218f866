{{- range $role, $own := .Values.roles }}
{{- if $own.replicas }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}-{{ $role }}
  labels:
    {{- include "anytimerec.labels" $ | nindent 4 }}
spec:
  replicas: {{ $own.replicas }}
  selector:
    matchLabels:
      {{- include "anytimerec.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $role }}
  template:
    metadata:
      labels:
        {{- include "anytimerec.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $role }}
      annotations:
        checksum/secret: {{ $.Values.secret.values | toJson | sha256sum | quote }}
    spec:
      # Kubernetes names variables after services, and those of a release called anytimerec would be read as settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      serviceAccountName: {{ $.Values.serviceAccountName | quote }}
      terminationGracePeriodSeconds: 30
      imagePullSecrets: {{ toJson $.Values.imagePullSecrets }}
      nodeSelector: {{ toJson $.Values.nodeSelector }}
      tolerations: {{ toJson $.Values.tolerations }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "anytimerec.selector" $ | nindent 14 }}
              app.kubernetes.io/component: {{ $role }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # Numba reads a cache only where it could also write one.
        - name: kernels
          {{- include "anytimerec.container" $ | nindent 10 }}
          command: [cp, -R, /var/cache/anytimerec, /tmp/]
          resources: {{ toJson $own.resources }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      containers:
        - name: {{ $role }}
          {{- include "anytimerec.container" $ | nindent 10 }}
          args: [run, --role, {{ $role }}]
          env:
            - {name: NUMBA_CACHE_DIR, value: /tmp/anytimerec}
            {{- range $name, $value := mergeOverwrite (deepCopy $.Values.settings) ($own.settings | default dict) }}
            - name: ANYTIMEREC_{{ $name | upper | replace "-" "_" }}
              value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}
            {{- end }}
            # Without this key each pod would quietly keep a database of its own.
            - name: ANYTIMEREC_DATABASE
              valueFrom:
                secretKeyRef: {name: {{ $.Values.secret.name | quote }}, key: ANYTIMEREC_DATABASE}
          envFrom:
            - secretRef: {name: {{ $.Values.secret.name | quote }}}
          ports:
            - {name: http, containerPort: 8080}
            {{- if eq $role "server" }}
            - {name: grpc, containerPort: 50051}
            {{- end }}
          {{- $scheme := ternary "HTTPS" "HTTP" (or (hasKey $.Values.settings "tls-cert") (hasKey ($own.settings | default dict) "tls-cert")) }}
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 3
          # The pod's own supervisor restarts a dead or stuck role first.
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 15
            timeoutSeconds: 5
            failureThreshold: 8
          resources: {{ toJson $own.resources }}
          volumeMounts: {{ prepend $.Values.volumeMounts (dict "name" "tmp" "mountPath" "/tmp") | toJson }}
      volumes: {{ prepend $.Values.volumes (dict "name" "tmp" "emptyDir" dict) | toJson }}
{{- end }}
{{- end }}
