// A Terraform provider whose one resource panics, spins or blocks in Create on request. The tests put it behind the
// bridge, to see that the harness blames this process and not the bridge.
package main

import (
	"context"
	"time"

	"github.com/hashicorp/terraform-plugin-sdk/v2/diag"
	"github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema"
	"github.com/hashicorp/terraform-plugin-sdk/v2/plugin"
)

var counts map[string]int

func createThing(_ context.Context, data *schema.ResourceData, _ any) diag.Diagnostics {
	switch data.Get("fault") {
	case "panic":
		counts["things"]++
	case "spin":
		for {
			counts = map[string]int{}
		}
	case "block":
		time.Sleep(time.Hour)
	}
	data.SetId("thing")
	return nil
}

func main() {
	thing := &schema.Resource{
		CreateContext: createThing,
		ReadContext:   schema.NoopContext,
		DeleteContext: schema.NoopContext,
		Schema:        map[string]*schema.Schema{"fault": {Type: schema.TypeString, Optional: true, ForceNew: true}},
	}
	provider := &schema.Provider{ResourcesMap: map[string]*schema.Resource{"faulty_thing": thing}}
	plugin.Serve(&plugin.ServeOpts{ProviderFunc: func() *schema.Provider { return provider }})
}
