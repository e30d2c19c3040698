# The part of the admission policy that is the same for all pools. `berth policy` and the chart
# each put three variables in front: pools, taints and allow. The chart has a copy of this file.
failurePolicy: Fail
matchConstraints:
  resourceRules:
    - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: [pods], scope: Namespaced}
    - {operations: [CREATE, UPDATE], apiGroups: [apps], apiVersions: [v1], resources: [daemonsets], scope: Namespaced}
matchConditions:
  # Anyone can forge these marks, so the requester counts too.
  - name: not-a-mirror-pod
    expression: |-
      !(request.kind.kind == 'Pod' && request.userInfo.username.startsWith('system:node:')
        && 'kubernetes.io/config.mirror' in object.metadata.?annotations.orValue({}))
  - name: not-from-a-daemonset
    expression: |-
      !(request.kind.kind == 'Pod' && request.userInfo.username in
          ['system:serviceaccount:kube-system:daemon-set-controller', 'system:kube-controller-manager']
        && object.metadata.?ownerReferences.orValue([]).exists(o,
          o.apiVersion == 'apps/v1' && o.kind == 'DaemonSet' && o.?controller.orValue(false)))
variables:
  - name: spec
    expression: |-
      request.kind.kind == 'Pod' ? dyn(object).spec : dyn(object).spec.template.spec
  - name: selector
    expression: variables.spec.?nodeSelector.orValue({})
  - name: tolerations
    expression: variables.spec.?tolerations.orValue([])
  - name: terms
    expression: variables.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])
  - name: unchanged
    expression: |-
      request.operation == 'UPDATE' &&
      [request.kind.kind == 'Pod' ? dyn(oldObject).spec : dyn(oldObject).spec.template.spec].all(old,
        old.?nodeName.orValue('') == variables.spec.?nodeName.orValue('')
        && old.?nodeSelector.orValue({}) == variables.selector
        && old.?tolerations.orValue([]) == variables.tolerations
        && old.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([]) == variables.terms)
  # Naming a node gets round its taints. In an update of a pod, the name is the scheduler's.
  - name: namesNode
    expression: |-
      variables.spec.?nodeName.orValue('') != '' && (request.kind.kind != 'Pod' || request.operation == 'CREATE')
  - name: labels
    expression: dyn(namespaceObject).metadata.labels
  # Each of the next four narrows the one before. First, the pools that the namespace may not use whole.
  - name: closed
    expression: |-
      variables.pools.filter(p, !(p.name in variables.allow && variables.allow[p.name].all(r,
        'namespaces' in r ? r['namespaces'].exists(n,
          n == request.namespace || n.endsWith('*') && request.namespace.startsWith(n.substring(0, n.size() - 1))) :
        'In' in r ? r['key'][0] in variables.labels && variables.labels[r['key'][0]] in r['In'] :
        'NotIn' in r ? !(r['key'][0] in variables.labels && variables.labels[r['key'][0]] in r['NotIn']) :
        'Exists' in r ? r['Exists'][0] in variables.labels : !(r['DoesNotExist'][0] in variables.labels))))
  # A pool has either a value or a namespaceLabel.
  - name: selectable
    expression: |-
      variables.closed.filter(p, !(p.key in variables.selector && (has(p.value)
        ? variables.selector[p.key] != p.value
        : variables.labels[?p.namespaceLabel] == variables.selector[?p.key])))
  # A taint without a value has that of the node's label, so only the namespace's own value may be tolerated.
  - name: tolerated
    expression: |-
      variables.selectable.filter(p, variables.namesNode || variables.taints[p.name].all(taint, variables.tolerations.exists(t,
        t.?key.orValue('') in ['', string(taint.key)] && t.?effect.orValue('') in ['', string(taint.effect)]
        && (!(t.?operator.orValue('') in ['', 'Equal']) || (has(taint.value)
          ? t.?value.orValue('') == taint.value
          : variables.labels[?p.namespaceLabel] != optional.of(t.?value.orValue('')))))))
  # Terms are alternatives, so each must rule the nodes out. An empty one matches no node.
  - name: reachable
    expression: |-
      variables.tolerated.filter(p, variables.terms.size() == 0 || !variables.terms.all(term,
        !has(term.matchExpressions) ? !has(term.matchFields) : term.matchExpressions.exists(e, e.key == p.key && (
          e.operator == 'NotIn' ? has(p.value) && p.value in e.values :
          e.operator != 'In' ? e.operator == 'DoesNotExist' :
          has(p.value) ? !(p.value in e.values) : e.values.all(v, variables.labels[?p.namespaceLabel] == optional.of(v))))))
validations:
  - expression: variables.unchanged || variables.reachable.size() == 0
    reason: Forbidden
    message: it could run on the nodes of a reserved pool that are closed to its namespace
    messageExpression: |-
      variables.reachable.map(p, 'it could run on nodes of the reserved pool ' + p.name + ', which are closed to namespace ' + request.namespace
        + '; ' + (variables.namesNode ? 'remove nodeName' : 'do not tolerate their taint ' + variables.taints[p.name][0].key)
        + ', or rule them out with required node affinity: ' + p.key + (has(p.value) ? ' NotIn [' + p.value + ']' : ' DoesNotExist'))[0]
