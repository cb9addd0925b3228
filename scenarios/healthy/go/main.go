// Registers twenty resources, each of which takes its value from an earlier one.
package main

import (
	"fmt"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

func main() {
	pulumi.Run(func(ctx *pulumi.Context) error {
		things := make([]struct{ pulumi.CustomResourceState }, 20)
		for number := range things {
			var value pulumi.Input = pulumi.String("first")
			if number > 0 {
				value = things[number/2].ID()
			}
			name := fmt.Sprintf("thing-%d", number)
			if err := ctx.RegisterResource("test:index:Thing", name, pulumi.Map{"value": value}, &things[number]); err != nil {
				return err
			}
		}
		ctx.Export("last", things[19].ID())
		return nil
	})
}
