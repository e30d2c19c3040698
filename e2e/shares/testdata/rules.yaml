# The pools on-demand and spot are those of the Karpenter example.
apiVersion: berth.dev/v1
kind: Ruleset
pools:
  - {name: absent, nodeLabel: karpenter.sh/capacity-type=absent}
  - {name: zoneless, nodeLabel: pool=zoneless, taints: zoneless:NoSchedule}
  - {name: uneven, nodeLabel: pool=uneven, taints: uneven:NoSchedule}
  - {name: vault, nodeLabel: pool=vault, taints: vault:NoSchedule, reserved: true, allow: {namespaces: bank}}
rules:
  - name: split
    match: {application: split}
    shares: &split [{pool: on-demand, min: 2, weight: 30}, {pool: spot, weight: 70}]
  - {name: enforced, match: {application: enforced}, enforce: true, shares: *split}
  - {name: prefers-spot, match: {application: prefers-spot}, shares: [{pool: on-demand, min: 2, weight: 30}, {pool: spot, weight: 70, prefer: true}]}
  - {name: prefers-absent, match: {application: prefers-absent}, shares: [{pool: on-demand, min: 2, weight: 30}, {pool: absent, weight: 70, prefer: true}]}
  - {name: zoneless, match: {application: zoneless}, shares: [{pool: spot, weight: 1}, {pool: zoneless, weight: 1}], topologyPolicy: spreadAcrossZones}
  - {name: vault, match: {application: vault}, shares: [{pool: on-demand, weight: 1}, {pool: vault, weight: 1}, {pool: spot, weight: 1}]}
  - {name: even, match: {application: even}, pool: uneven, topologyPolicy: spreadAcrossZones}
  - {name: plain, match: {application: plain}, pool: spot}
