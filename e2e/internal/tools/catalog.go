package tools

import "regexp"

// A Tool is a program at a pinned version, and where to get it.
type Tool struct {
	// Name tells tools apart. It is the program's name unless two versions are in use.
	Name    string
	program string

	// A copy on PATH is used when its output for versionArgs matches compatible.
	versionArgs []string
	compatible  *regexp.Regexp

	// conda is the conda-forge package, as NAME=VERSION.
	conda string
	// debian lists the packages that may hold a program which conda-forge lacks, newest layout first.
	debian  []string
	release release
}

// A release is an official download. In its strings, {version}, {os} and {arch} are filled in.
type release struct {
	version string
	systems []string
	// directory is the URL that holds both artifact and checksums.
	directory string
	// artifact is the program itself, or a .tar.gz that holds it.
	artifact  string
	checksums string
}

const kubernetesVersion = "1.34.3"

var (
	linuxOnly     = []string{"linux"}
	linuxAndMacOS = []string{"linux", "darwin"}
)

// The tools that the tests, the demo and the linter need.
var (
	APIServer         = kubernetesServer("kube-apiserver")
	Scheduler         = kubernetesServer("kube-scheduler")
	ControllerManager = kubernetesServer("kube-controller-manager")
	Helm4             = helm("helm", "4.2.0", `^v4\.`)
	Helm3             = helm("helm3", "3.19.0", `^v3\.`)

	Kubectl = Tool{
		Name: "kubectl", program: "kubectl",
		versionArgs: []string{"version", "--client"}, compatible: regexp.MustCompile(`Client Version: v1\.3[345]\.`),
		conda:   "kubernetes-client=" + kubernetesVersion,
		release: kubernetesRelease("kubectl", linuxAndMacOS),
	}
	Etcd = Tool{
		Name: "etcd", program: "etcd",
		versionArgs: []string{"--version"}, compatible: regexp.MustCompile(`etcd Version: 3\.[4-9]\.`),
		conda: "etcd=3.4.16",
		release: release{
			version: "3.6.5", systems: linuxOnly,
			directory: "https://github.com/etcd-io/etcd/releases/download/v{version}",
			artifact:  "etcd-v{version}-{os}-{arch}.tar.gz", checksums: "SHA256SUMS",
		},
	}
	Kustomize = Tool{
		Name: "kustomize", program: "kustomize",
		versionArgs: []string{"version"}, compatible: regexp.MustCompile(`^v?5\.`),
		conda: "kustomize=5.8.1",
		release: release{
			version: "5.8.1", systems: linuxAndMacOS,
			directory: "https://github.com/kubernetes-sigs/kustomize/releases/download/kustomize%2Fv{version}",
			artifact:  "kustomize_v{version}_{os}_{arch}.tar.gz", checksums: "checksums.txt",
		},
	}
	Promtool = Tool{
		Name: "promtool", program: "promtool",
		versionArgs: []string{"--version"}, compatible: regexp.MustCompile(`promtool, version [23]\.`),
		debian: []string{"promtool", "prometheus"},
		release: release{
			version: "3.5.0", systems: linuxAndMacOS,
			directory: "https://github.com/prometheus/prometheus/releases/download/v{version}",
			artifact:  "prometheus-{version}.{os}-{arch}.tar.gz", checksums: "sha256sums.txt",
		},
	}
	GolangciLint = Tool{
		Name: "golangci-lint", program: "golangci-lint",
		versionArgs: []string{"version"}, compatible: regexp.MustCompile(`version v?2\.12\.`),
		conda: "golangci-lint=2.12.2",
		release: release{
			version: "2.12.2", systems: linuxAndMacOS,
			directory: "https://github.com/golangci/golangci-lint/releases/download/v{version}",
			artifact:  "golangci-lint-{version}-{os}-{arch}.tar.gz", checksums: "golangci-lint-{version}-checksums.txt",
		},
	}
)

// All lists every tool.
func All() []Tool {
	return []Tool{APIServer, Scheduler, ControllerManager, Etcd, Kubectl, Helm4, Helm3, Kustomize, Promtool, GolangciLint}
}

func kubernetesServer(program string) Tool {
	return Tool{
		Name: program, program: program,
		versionArgs: []string{"--version"}, compatible: regexp.MustCompile(`Kubernetes v1\.34\.`),
		conda:   "kubernetes-server=" + kubernetesVersion,
		release: kubernetesRelease(program, linuxOnly),
	}
}

func kubernetesRelease(program string, systems []string) release {
	return release{
		version: kubernetesVersion, systems: systems,
		directory: "https://dl.k8s.io/release/v{version}/bin/{os}/{arch}",
		artifact:  program, checksums: program + ".sha256",
	}
}

func helm(name, version, compatible string) Tool {
	const artifact = "helm-v{version}-{os}-{arch}.tar.gz"
	return Tool{
		Name: name, program: "helm",
		versionArgs: []string{"version", "--short"}, compatible: regexp.MustCompile("(?m)" + compatible),
		conda: "kubernetes-helm=" + version,
		release: release{
			version: version, systems: linuxAndMacOS,
			directory: "https://get.helm.sh", artifact: artifact, checksums: artifact + ".sha256sum",
		},
	}
}
