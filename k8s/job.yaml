# The template of a platform's Job. kbctl adds its name, image, resources, scheduling and shards;
# `kbctl sweep --executor kubernetes --dry-run` prints the result.
apiVersion: batch/v1
kind: Job
metadata: {}
spec:
  completionMode: Indexed
  backoffLimitPerIndex: 1
  # kbctl deletes a Job once it has its records. This is for a kbctl that never comes back.
  ttlSecondsAfterFinished: 259200
  podFailurePolicy:
    rules:
      # Preemption, eviction and a drained node cost no retry.
      - action: Ignore
        onPodConditions:
          - {type: DisruptionTarget, status: "True"}
      # The node or the image cannot do the work, and the pod has said why.
      - action: FailIndex
        onExitCodes: {containerName: harness, operator: In, values: [2]}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kbctl
        app.kubernetes.io/component: harness
      annotations: {}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: harness
          # Not `command`, which would skip the entry point that sets up the vendor's toolkit.
          args:
            - python
            - -P
            - -m
            - kbctl.scheduling.pod
            - --shards=/shards
            - --termination-log=/dev/termination-log
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: shards, mountPath: /shards, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: shards
          projected: {sources: []}
        - name: scratch
          emptyDir: {}
