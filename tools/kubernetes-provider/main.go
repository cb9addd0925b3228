// Command kubernetes-provider serves the real pulumi-kubernetes provider.
//
// The upstream main package embeds generated files that its Go module lacks, so it cannot be built from the module
// proxy. build.sh copies the module's schema.json beside this file before it compiles.
package main

import (
	_ "embed"

	"github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/provider"
	"github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/version"
)

// release is the tagged version nearest to the commit that go.mod pins.
const release string = "4.25.0"

//go:embed schema.json
var schema []byte

func main() {
	version.Version = release
	provider.Serve("kubernetes", release, schema, nil)
}
