// Command tool prints the paths of the named tools, and installs the missing ones.
package main

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/berth-k8s/berth/e2e/internal/tools"
)

func main() {
	all := tools.All()
	for _, name := range os.Args[1:] {
		i := slices.IndexFunc(all, func(tool tools.Tool) bool { return tool.Name == name })
		if i < 0 {
			fmt.Fprintf(os.Stderr, "unknown tool %q\n", name)
			os.Exit(2)
		}
		path, err := tools.Find(context.Background(), all[i])
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		fmt.Println(path)
	}
}
