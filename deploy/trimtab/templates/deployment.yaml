{{- $values := .Values }}
{{- $mountsTLS := and $values.webhooks $values.certManager }}
{{- $shards := int $values.shards }}
{{- /* The image names the user. OpenShift assigns a user and an fsGroup, and refuses a pod that asks for others. */}}
{{- $security := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
{{- if and $values.cacheVolume (not (.Capabilities.APIVersions.Has "security.openshift.io/v1")) }}
{{- $_ := set $security "fsGroup" 65532 }}
{{- end }}
{{- $security = mergeOverwrite $security $values.podSecurityContext }}
{{- range $shard := until $shards }}
{{- $labels := include "trimtab.labels" $ | fromYaml }}
{{- if gt $shards 1 }}{{ $_ := set $labels "trimtab.dev/shard" (toString $shard) }}{{ end }}
{{- $name := ternary (printf "%s-%d" $.Release.Name $shard) $.Release.Name (gt $shards 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: {{ quote $name }}, namespace: {{ $.Release.Namespace | quote }}}
spec: {maxUnavailable: 1, unhealthyPodEvictionPolicy: AlwaysAllow, selector: {matchLabels: {{ toJson $labels }}}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ quote $name }}
  namespace: {{ $.Release.Namespace | quote }}
spec:
  replicas: {{ $values.replicas }}
  selector: {matchLabels: {{ toJson $labels }}}
  template:
    metadata:
      labels: {{ toJson $labels }}
      {{- with $values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ $.Release.Name | quote }}
      securityContext: {{ toJson $security }}
      terminationGracePeriodSeconds: 45
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector: {matchLabels: {{ toJson $labels }}}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with get $values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
      - name: trimtab
        image: {{ required "set image: none is published, so run `cargo xtask image` with a name in your registry" $values.image | quote }}
        command: [trimtab]
        args:
        - run
        - --leader-elect
        - --lease-name={{ $.Release.Name }}
        - --host-namespace={{ $.Release.Namespace }}
        - --log-format={{ $values.logFormat }}
        {{- if $values.retentionPolicy }}
        - --skip-retention-policy
        {{- end }}
        {{- if $values.reconcilers }}
        - --filename=/etc/trimtab/reconcilers/reconcilers.yaml
        {{- else }}
        - --plugin-dir=/plugins
        {{- end }}
        {{- with $values.preview }}
        - {{ printf "--preview=%s" (join "," .) | quote }}
        {{- end }}
        {{- with $values.selector }}
        - {{ printf "--selector=%s" . | quote }}
        {{- end }}
        {{- if gt $shards 1 }}
        - --shard={{ $shard }}/{{ $shards }}
        {{- end }}
        {{- if $values.webhooks }}
        - --webhook-listen=:9443
        {{- if $mountsTLS }}
        - --webhook-cert=/etc/trimtab/tls/tls.crt
        - --webhook-key=/etc/trimtab/tls/tls.key
        {{- else }}
        - --webhook-service={{ $.Release.Name }}
        {{- end }}
        {{- end }}
        - --listen=:8080
        {{- range $values.extraArgs }}
        - {{ quote . }}
        {{- end }}
        env: {{ prepend $values.env (dict "name" "TRIMTAB_CACHE_DIR" "value" "/var/cache/trimtab") | toJson }}
        ports:
        - {name: metrics, containerPort: 8080}
        {{- if $values.webhooks }}
        - {name: webhooks, containerPort: 9443}
        {{- end }}
        livenessProbe: {httpGet: {path: /healthz, port: metrics}}
        readinessProbe: {httpGet: {path: /readyz, port: metrics}}
        lifecycle: {preStop: {sleep: {seconds: 5}}}
        resources: {{ toJson $values.resources }}
        securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
        volumeMounts:
        - {name: cache, mountPath: /var/cache/trimtab}
        {{- if $mountsTLS }}
        - {name: tls-0, mountPath: /etc/trimtab/tls, readOnly: true}
        {{- end }}
        {{- if $values.reconcilers }}
        - {name: reconcilers, mountPath: /etc/trimtab/reconcilers, readOnly: true}
        {{- end }}
        {{- range $values.volumeMounts }}
        - {{ toJson . }}
        {{- end }}
      volumes:
      - {{ merge (dict "name" "cache") ($values.cacheVolume | default (dict "emptyDir" dict)) | toJson }}
      {{- if $mountsTLS }}
      - name: tls-0
        secret: {secretName: {{ $.Release.Name }}-tls, items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]}
      {{- end }}
      {{- if $values.reconcilers }}
      - {name: reconcilers, configMap: {name: {{ $.Release.Name }}-reconcilers}}
      {{- end }}
      {{- range $values.volumes }}
      - {{ toJson . }}
      {{- end }}
{{- end }}
