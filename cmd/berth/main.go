// Berth decides where Kubernetes pods may run.
package main

import (
	"context"
	"os"

	"github.com/berth-k8s/berth/pkg/cli"
)

func main() {
	os.Exit(cli.Run(context.Background(), os.Args, os.Stdin, os.Stdout, os.Stderr))
}
