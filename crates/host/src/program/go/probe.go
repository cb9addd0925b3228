// The probe of a Go program. It is compiled into the program's main package, and uses only the SDK's public interface
// and reflection. Its reports are described in probe/mod.rs.
//
// Every name has a prefix, so that none clashes with one of the program's.
package main

import (
	stressJSON "encoding/json"
	stressFmt "fmt"
	stressOS "os"
	stressPath "path"
	stressReflect "reflect"
	stressRuntime "runtime"
	stressStrings "strings"
	stressSync "sync"
	stressTime "time"

	stressSDK "github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

const (
	stressPoll       = 100 * stressTime.Millisecond
	stressMostFrames = 32
	stressMostDepth  = 32
)

// The states of an output in the SDK.
const (
	stressPending  = 0
	stressRejected = 2
)

type stressObject = map[string]interface{}

type stressDeclaration struct {
	*stressSDK.ResourceTransformationArgs
	callers []uintptr
}

type stressProbe struct {
	folder       string
	lock         stressSync.Mutex
	declarations []stressDeclaration
	returned     error
}

// The harness puts these two around the program's calls of Run and RunErr.

func stressRun(run func(stressSDK.RunFunc, ...stressSDK.RunOption)) func(stressSDK.RunFunc, ...stressSDK.RunOption) {
	return func(body stressSDK.RunFunc, options ...stressSDK.RunOption) { run(stressProbed(body), options...) }
}

func stressRunErr(
	run func(stressSDK.RunFunc, ...stressSDK.RunOption) error,
) func(stressSDK.RunFunc, ...stressSDK.RunOption) error {
	return func(body stressSDK.RunFunc, options ...stressSDK.RunOption) error {
		return run(stressProbed(body), options...)
	}
}

func stressProbed(body stressSDK.RunFunc) stressSDK.RunFunc {
	root := stressOS.Getenv("PULUMI_STRESS_PROBE")
	probe := &stressProbe{folder: stressPath.Join(root, stressFmt.Sprint(stressOS.Getpid()))}
	if root == "" || stressOS.Mkdir(probe.folder, 0o700) != nil {
		return body
	}
	probe.poll()
	return func(ctx *stressSDK.Context) error {
		_ = ctx.RegisterStackTransformation(probe.declare)
		err := body(ctx)
		probe.lock.Lock()
		defer probe.lock.Unlock()
		probe.returned = err
		return err
	}
}

// declare is a transformation that changes nothing.
func (probe *stressProbe) declare(args *stressSDK.ResourceTransformationArgs) *stressSDK.ResourceTransformationResult {
	callers := make([]uintptr, stressMostFrames)
	callers = callers[:stressRuntime.Callers(2, callers)]
	probe.lock.Lock()
	defer probe.lock.Unlock()
	probe.declarations = append(probe.declarations, stressDeclaration{args, callers})
	return nil
}

// poll uses a timer, so that the program has no goroutine of the probe's.
func (probe *stressProbe) poll() {
	if _, err := stressOS.Stat(stressPath.Join(probe.folder, "question")); err != nil {
		stressTime.AfterFunc(stressPoll, probe.poll)
		return
	}
	// The harness makes do without a report.
	defer func() { _ = recover() }()
	report, _ := stressJSON.Marshal(probe.snapshot())
	path := stressPath.Join(probe.folder, "snapshot.json")
	if stressOS.WriteFile(path+".part", report, 0o600) == nil {
		_ = stressOS.Rename(path+".part", path)
	}
}

// stressGraph knows resources by their addresses.
type stressGraph struct {
	unregistered map[uintptr]int
	children     map[uintptr][]stressDeclaration
	components   map[uintptr]string
}

func (probe *stressProbe) snapshot() stressObject {
	probe.lock.Lock()
	defer probe.lock.Unlock()
	graph := stressGraph{map[uintptr]int{}, map[uintptr][]stressDeclaration{}, map[uintptr]string{}}
	var unregistered []stressDeclaration
	for _, one := range probe.declarations {
		urn := stressReflect.ValueOf(one.Resource.URN().OutputState)
		if !urn.IsNil() && urn.Elem().FieldByName("state").Uint() == stressPending {
			graph.unregistered[stressAddress(one.Resource)] = len(unregistered)
			unregistered = append(unregistered, one)
		}
		if _, isCustom := one.Resource.(stressSDK.CustomResource); !isCustom {
			graph.components[stressAddress(one.Resource)] = one.Name
		}
		if options, err := stressSDK.NewResourceOptions(one.Opts...); err == nil && options.Parent != nil {
			parent := stressAddress(options.Parent)
			graph.children[parent] = append(graph.children[parent], one)
		}
	}
	resources, raised := []stressObject{}, []stressObject{}
	for _, one := range unregistered {
		label := stressObject{"name": one.Name, "type": one.Type}
		resources = append(resources, stressObject{"resource": label, "stack": one.stack(), "waits": graph.waits(one)})
	}
	if probe.returned != nil {
		raised = append(raised, stressObject{"summary": probe.returned.Error(), "holder": "sdk"})
	}
	return stressObject{"resources": resources, "raised": raised}
}

func stressAddress(resource stressSDK.Resource) uintptr {
	return stressReflect.ValueOf(resource).Pointer()
}

// stack is in the form of one goroutine of a stack dump.
func (one stressDeclaration) stack() string {
	var text stressStrings.Builder
	text.WriteString("goroutine 1 [running]:\n")
	frames := stressRuntime.CallersFrames(one.callers)
	for more := true; more; {
		var frame stressRuntime.Frame
		frame, more = frames.Next()
		stressFmt.Fprintf(&text, "%s()\n\t%s:%d\n", frame.Function, frame.File, frame.Line)
	}
	return text.String()
}

// waits lists what a registration needs before it can be sent.
func (graph stressGraph) waits(one stressDeclaration) []stressObject {
	direct, throughComponents := []stressObject{}, []stressObject{}
	on := func(through interface{}, resource uintptr) bool {
		index, isUnregistered := graph.unregistered[resource]
		if isUnregistered {
			direct = append(direct, stressObject{"through": through, "on": stressObject{"kind": "resource", "index": index}})
		}
		return isUnregistered
	}
	dependOn := func(through interface{}, resource uintptr) bool {
		for _, index := range graph.unregisteredBelow(resource) {
			source := stressObject{"kind": "resource", "index": index, "component": graph.components[resource]}
			throughComponents = append(throughComponents, stressObject{"through": through, "on": source})
		}
		return on(through, resource)
	}
	within := func(through interface{}, value stressReflect.Value) {
		stressEachOutput(value, stressMostDepth, func(output stressReflect.Value) {
			isExplained, sources := false, output.FieldByName("deps")
			for at := 0; at < sources.Len(); at++ {
				isExplained = dependOn(through, sources.Index(at).Elem().Pointer()) || isExplained
			}
			kind := map[uint64]string{stressPending: "output", stressRejected: "failed"}[output.FieldByName("state").Uint()]
			if kind != "" && !isExplained {
				direct = append(direct, stressObject{"through": through, "on": stressObject{"kind": kind}})
			}
		})
	}

	if options, err := stressSDK.NewResourceOptions(one.Opts...); err == nil {
		if options.Provider != nil {
			on("provider", stressAddress(options.Provider))
		}
		if options.Parent != nil {
			on("parent", stressAddress(options.Parent))
		}
		for _, resource := range options.DependsOn {
			dependOn("depends-on", stressAddress(resource))
		}
		within("depends-on", stressReflect.ValueOf(options.DependsOnInputs))
	}
	stressEachMember(stressReflect.Indirect(stressReflect.ValueOf(one.Props)), func(name string, value stressReflect.Value) {
		within(stressObject{"input": name}, value)
	})
	return append(direct, throughComponents...)
}

// unregisteredBelow gives the descendants that a dependency on a component stands for.
func (graph stressGraph) unregisteredBelow(resource uintptr) (found []int) {
	if _, isComponent := graph.components[resource]; isComponent {
		for _, child := range graph.children[resource] {
			address := stressAddress(child.Resource)
			if index, isUnregistered := graph.unregistered[address]; isUnregistered {
				found = append(found, index)
			}
			found = append(found, graph.unregisteredBelow(address)...)
		}
	}
	return found
}

func stressEachMember(value stressReflect.Value, visit func(string, stressReflect.Value)) {
	switch value.Kind() {
	case stressReflect.Map:
		for entries := value.MapRange(); entries.Next(); {
			visit(entries.Key().String(), entries.Value())
		}
	case stressReflect.Struct:
		for at := 0; at < value.NumField(); at++ {
			visit(value.Type().Field(at).Name, value.Field(at))
		}
	case stressReflect.Slice:
		for at := 0; at < value.Len(); at++ {
			visit("", value.Index(at))
		}
	case stressReflect.Ptr, stressReflect.Interface:
		visit("", value.Elem())
	}
}

// stressEachOutput visits the state of each output within a value. It does not look into resources.
func stressEachOutput(value stressReflect.Value, depth int, visit func(stressReflect.Value)) {
	if depth == 0 || !value.IsValid() || value.Type() == stressReflect.TypeOf(&stressSDK.ResourceState{}).Elem() {
		return
	}
	if value.Type() == stressReflect.TypeOf(&stressSDK.OutputState{}).Elem() {
		visit(value)
		return
	}
	stressEachMember(value, func(_ string, member stressReflect.Value) { stressEachOutput(member, depth-1, visit) })
}
