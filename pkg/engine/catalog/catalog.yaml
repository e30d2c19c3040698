# The operators that Berth recognises, tried in order. Selectors are written as for `kubectl --selector`.
#
#   selector       which pods
#   instanceLabel  the label that names the instance
#   namedBy        KIND.GROUP of a controller whose name is the instance, whatever that label says
#   jobs           Jobs that have no labels, by their controller's KIND.GROUP. They take a role's rules and settings, and are
#                  no peers of its pods. The controller's name is the instance, unless the Job `follows` a pod by affinity.
#   roles          the first whose selector holds; one without a selector takes the rest
#   roleLabel      the label whose value is the role, if no role above held
#   primary        as below, for the roles that roleLabel gives
#   groupLabels    labels that split a role, where the pod has them
#   oneWorkload    each set of peers is the pods of one workload
#   objects        RESOURCE.GROUP of the objects, named as the instance, that carry settings; later is stronger
#
# A role may have:
#
#   votes          its peers need a majority
#   primary        one of its peers leads: `selector` holds for that one, and `switchover` is the operator's way to move it,
#                  in which {namespace}, {instance} and {pod} are filled in. With no selector, only the database knows.
#
# A pod's peers share its instance label, its group labels, its role's selector (or the role's `peers`) and the
# entry's `peers`. Nothing else goes in: every operator also sets labels that differ per pod or flip at failover.

- operator: Zalando
  application: postgres
  selector: application in (spilo, db-connection-pooler, spilo-logical-backup)
  instanceLabel: cluster-name
  roles:
    - name: database
      selector: application=spilo
      primary:
        selector: spilo-role=master
        switchover: >-
          kubectl annotate pod -n {namespace} -l application=spilo,cluster-name={instance}
          zalando-postgres-operator-rolling-update-required=true
    - {name: pooler, selector: application=db-connection-pooler}
    - {name: backup, selector: application=spilo-logical-backup}
  groupLabels: [connection-pooler]
  oneWorkload: true
  objects: [postgresqls.acid.zalan.do]
  # Its workloads have no owner reference, yet a changed template restarts the database.
  reconciled: true

- operator: CloudNativePG
  application: postgres
  selector: cnpg.io/cluster
  instanceLabel: cnpg.io/cluster
  roles:
    # The initdb or join Job's pod binds the volume and so fixes the zone: Jobs and instances must count each other.
    - name: database
      selector: cnpg.io/podRole=instance
      peers: cnpg.io/instanceName
      primary:
        selector: cnpg.io/instanceRole=primary
        switchover: kubectl cnpg promote -n {namespace} {instance} REPLICA
    - {name: database, selector: cnpg.io/jobRole, peers: cnpg.io/instanceName}
    - {name: pooler, selector: cnpg.io/podRole=pooler}
  groupLabels: [cnpg.io/poolerName]
  objects: [clusters.postgresql.cnpg.io]

- operator: Crunchy, Percona
  application: postgres
  selector: postgres-operator.crunchydata.com/cluster
  instanceLabel: postgres-operator.crunchydata.com/cluster
  roles:
    - name: database
      selector: postgres-operator.crunchydata.com/data=postgres
      primary: {selector: postgres-operator.crunchydata.com/role=master}
    - {name: pooler, selector: postgres-operator.crunchydata.com/role=pgbouncer}
    - {name: backup, selector: postgres-operator.crunchydata.com/data=pgbackrest}
    - {name: backup, selector: postgres-operator.crunchydata.com/pgbackrest-backup}
    # These Jobs mount the database's volume. They need its nodes, and are no peers of its pods, which would repel them.
    - {name: database, selector: postgres-operator.crunchydata.com/pgbackrest-restore}
    - {name: database, selector: "postgres-operator.crunchydata.com/role in (pgupgrade, removedata)"}
    - {name: database, selector: postgres-operator.crunchydata.com/move-job}
  objects: [postgresclusters.upstream.pgv2.percona.com, postgresclusters.postgres-operator.crunchydata.com]

- operator: Spotahome, Freshworks
  application: redis
  selector: app.kubernetes.io/part-of=redis-failover
  instanceLabel: redisfailovers.databases.spotahome.com/name
  roles:
    - {name: database, selector: app.kubernetes.io/component=redis, primary: {selector: redisfailovers-role=master}}
    - {name: sentinel, selector: app.kubernetes.io/component=sentinel, votes: true}
  oneWorkload: true
  objects: [redisfailovers.databases.spotahome.com]
  # It copies its resource's annotations to its workloads and never removes one, so settings there are not read.
  copiesAnnotations: true

- operator: OT-Container-Kit (cluster)
  application: redis
  selector: redis_setup_type=cluster, cluster
  instanceLabel: cluster
  roles: &otRoles
    - {name: sentinel, selector: role=sentinel, votes: true}
    - {name: database, primary: {selector: redis-role=master}}
  # Other charts use its instance labels too.
  peers: redis_setup_type

# Before v0.21.0, a cluster's pods had no `cluster` label.
- operator: OT-Container-Kit
  application: redis
  selector: redis_setup_type
  instanceLabel: app
  roles: *otRoles
  peers: redis_setup_type

- operator: Percona
  application: mongodb
  selector: app.kubernetes.io/part-of=percona-server-mongodb
  instanceLabel: app.kubernetes.io/instance
  roles:
    # Arbiters vote, so they are peers of the data members.
    - name: database
      selector: app.kubernetes.io/component=mongod
      peers: &members app.kubernetes.io/component in (mongod, arbiter)
      votes: true
      primary: &mongoPrimary {switchover: "change the PerconaServerMongoDB {instance} so that its operator rolls the pods"}
    - {name: arbiter, selector: app.kubernetes.io/component=arbiter, peers: *members, votes: true}
    # These can never be primary, so a zone that holds only them is no better than an empty one.
    - {name: database, selector: app.kubernetes.io/component=nonVoting}
    - {name: database, selector: app.kubernetes.io/component=hidden}
    - {name: config, selector: app.kubernetes.io/component=cfg, votes: true, primary: *mongoPrimary}
    - {name: search, selector: app.kubernetes.io/component=search}
    - {name: router, selector: app.kubernetes.io/component=mongos}
  groupLabels: [app.kubernetes.io/replset]
  objects: [perconaservermongodbs.psmdb.percona.com]

# These are launcher pods too, so they come before KubeVirt.
- operator: Cluster API KubeVirt
  application: kubernetes
  selector: kubevirt.io=virt-launcher, capk.cluster.x-k8s.io/kubevirt-machine-name
  instanceLabel: cluster.x-k8s.io/cluster-name
  roles:
    - {name: worker, selector: cluster.x-k8s.io/role=worker}
    - {name: control-plane, selector: cluster.x-k8s.io/role=control-plane}
  groupLabels: [cluster.x-k8s.io/deployment-name]
  # Hotplug pods must not count.
  peers: kubevirt.io=virt-launcher
  # A live migration's second launcher shares this value. Counted as a peer, it would block the move.
  twinLabel: kubevirt.io/created-by
  # KubeVirt's own node labels, and its anti-affinity for a migration's target and for persistent reservations.
  needs: &kubeVirtNeeds
    nodeLabelDomain: kubevirt.io
    antiAffinityPrefixes: [kubevirt.io/created-by, pr.kubevirt.io/]
  objects: [clusters.cluster.x-k8s.io]

- operator: Kamaji
  application: kubernetes
  selector: kamaji.clastix.io/name
  instanceLabel: kamaji.clastix.io/name
  roles: [{name: control-plane}]
  oneWorkload: true
  objects: [clusters.cluster.x-k8s.io, tenantcontrolplanes.kamaji.clastix.io]

- operator: KubeVirt
  application: virtual-machine
  selector: kubevirt.io=virt-launcher, vmi.kubevirt.io/id
  instanceLabel: vmi.kubevirt.io/id
  namedBy: VirtualMachineInstance.kubevirt.io
  roles: [{name: vm}]
  peers: kubevirt.io=virt-launcher
  twinLabel: kubevirt.io/created-by
  needs: *kubeVirtNeeds
  objects: [virtualmachines.kubevirt.io]

- operator: KubeVirt (before 1.7)
  application: virtual-machine
  selector: kubevirt.io=virt-launcher
  # This is the guest's hostname, which other VMs may have too.
  instanceLabel: vm.kubevirt.io/name
  namedBy: VirtualMachineInstance.kubevirt.io
  roles: [{name: vm}]
  groupLabels: [kubevirt.io/created-by]
  peers: kubevirt.io=virt-launcher
  twinLabel: kubevirt.io/created-by
  needs: *kubeVirtNeeds
  objects: [virtualmachines.kubevirt.io]

# Their instance label holds their own resource's name, which a Kafka may have too.
- operator: Strimzi (Connect, MirrorMaker, Bridge)
  application: kafka
  selector: >-
    strimzi.io/cluster, strimzi.io/component-type,
    strimzi.io/component-type notin (kafka, zookeeper, entity-operator, cruise-control, kafka-exporter)
  instanceLabel: strimzi.io/cluster
  roleLabel: strimzi.io/component-type

- operator: Strimzi
  application: kafka
  selector: strimzi.io/cluster
  instanceLabel: strimzi.io/cluster
  roles:
    - {name: controller, selector: "strimzi.io/component-type=kafka, strimzi.io/broker-role=false", votes: true}
    - name: broker
      selector: strimzi.io/component-type=kafka, strimzi.io/controller-role=true
      peers: &brokers strimzi.io/component-type=kafka, strimzi.io/broker-role notin (false)
      votes: true
    - {name: broker, selector: strimzi.io/component-type=kafka, peers: *brokers}
    - {name: zookeeper, selector: strimzi.io/component-type=zookeeper, votes: true}
  roleLabel: strimzi.io/component-type
  objects: [kafkas.kafka.strimzi.io]

- operator: Altinity (Keeper)
  application: clickhouse
  selector: clickhouse-keeper.altinity.com/app=chop
  instanceLabel: clickhouse-keeper.altinity.com/chk
  roles: [{name: keeper, votes: true}]
  objects: [clickhousekeeperinstallations.clickhouse-keeper.altinity.com]

- operator: Altinity
  application: clickhouse
  selector: clickhouse.altinity.com/app=chop
  instanceLabel: clickhouse.altinity.com/chi
  roles: [{name: database, primary: {}}]
  groupLabels: [clickhouse.altinity.com/cluster, clickhouse.altinity.com/shard]
  objects: [clickhouseinstallations.clickhouse.altinity.com]

- operator: MariaDB
  application: mariadb
  # Bitnami's chart has the same name, and roles of its own.
  selector: &mariadb app.kubernetes.io/name=mariadb, app.kubernetes.io/component notin (primary, secondary)
  instanceLabel: app.kubernetes.io/instance
  roles: [{name: database, primary: {selector: k8s.mariadb.com/role=primary}}]
  peers: *mariadb
  jobs:
    # The init Job binds a member's volume, and a physical backup mounts one.
    - {controller: MariaDB.k8s.mariadb.com, role: database}
    - {controller: PhysicalBackup.k8s.mariadb.com, role: database, follows: true}
  oneWorkload: true
  objects: [mariadbs.k8s.mariadb.com]

- operator: RabbitMQ
  application: rabbitmq
  # The operator's own pod has the first label too.
  selector: &rabbitmq app.kubernetes.io/part-of=rabbitmq, app.kubernetes.io/component=rabbitmq
  instanceLabel: app.kubernetes.io/name
  roles: [{name: broker}]
  peers: *rabbitmq
  oneWorkload: true
  objects: [rabbitmqclusters.rabbitmq.com]
  copiesAnnotations: true

- operator: ECK
  application: elasticsearch
  selector: common.k8s.elastic.co/type=elasticsearch
  instanceLabel: elasticsearch.k8s.elastic.co/cluster-name
  roles: [{name: database, primary: {}}]
  groupLabels: [elasticsearch.k8s.elastic.co/statefulset-name]
  oneWorkload: true
  objects: [elasticsearches.elasticsearch.k8s.elastic.co]

- operator: OpenSearch
  application: opensearch
  selector: opensearch.org/opensearch-cluster
  instanceLabel: opensearch.org/opensearch-cluster
  roles:
    - {name: database, selector: opensearch.org/opensearch-nodepool, primary: {}}
    # The operator reconciles this pod directly, and would replace a changed one.
    - {name: bootstrap, leaveAlone: true}
  groupLabels: [opensearch.org/opensearch-nodepool]
  objects: [opensearchclusters.opensearch.org]

- operator: OpenSearch (opster.io labels)
  application: opensearch
  selector: opster.io/opensearch-cluster
  instanceLabel: opster.io/opensearch-cluster
  roles:
    - {name: database, selector: opster.io/opensearch-nodepool, primary: {}}
    - {name: bootstrap, leaveAlone: true}
  groupLabels: [opster.io/opensearch-nodepool]
  objects: [opensearchclusters.opensearch.opster.io]

- operator: Cozystack etcd
  application: etcd
  selector: app.kubernetes.io/managed-by=etcd-operator, etcd-operator.cozystack.io/cluster
  instanceLabel: etcd-operator.cozystack.io/cluster
  roles: [{name: database, votes: true, primary: {}}]
  # The snapshot Job has the instance label alone.
  peers: app.kubernetes.io/managed-by=etcd-operator

- operator: FoundationDB
  application: foundationdb
  selector: foundationdb.org/fdb-cluster-name
  instanceLabel: foundationdb.org/fdb-cluster-name
  roleLabel: foundationdb.org/fdb-process-class
  primary: {}
  # The operator replaces a pod whose nodeSelector differs from its own.
  selectorAsAffinity: true
  objects: [foundationdbclusters.apps.foundationdb.org]
