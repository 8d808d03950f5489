# For whoever runs kbctl. The pods that judge get no token at all.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kbctl
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kbctl
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, list, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, get]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kbctl
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kbctl
subjects:
  - kind: ServiceAccount
    name: kbctl
