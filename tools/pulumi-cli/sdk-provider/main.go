// Command sdk-provider is the smallest useful provider on Pulumi's Go SDK. Its package is gomemory, and every type
// answers with its inputs. MEMORY_FAULT makes Create spin, block, crash or work.
package main

import (
	"context"
	"log"
	"os"
	"runtime/pprof"
	"sync"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/provider"
	rpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"google.golang.org/protobuf/types/known/emptypb"
)

type server struct {
	rpc.UnimplementedResourceProviderServer
}

//go:noinline
func spinForever() {
	for count := 0; ; count++ {
	}
}

//go:noinline
func lockTwice() {
	var lock sync.Mutex
	lock.Lock()
	lock.Lock()
}

//go:noinline
func writeToNilMap() {
	var names map[string]bool
	names["thing"] = true
}

func (server) GetPluginInfo(context.Context, *emptypb.Empty) (*rpc.PluginInfo, error) {
	return &rpc.PluginInfo{Version: "1.0.0"}, nil
}

func (server) Configure(context.Context, *rpc.ConfigureRequest) (*rpc.ConfigureResponse, error) {
	return &rpc.ConfigureResponse{AcceptSecrets: true}, nil
}

func (server) Check(_ context.Context, request *rpc.CheckRequest) (*rpc.CheckResponse, error) {
	return &rpc.CheckResponse{Inputs: request.GetNews()}, nil
}

func (server) Diff(context.Context, *rpc.DiffRequest) (*rpc.DiffResponse, error) {
	return &rpc.DiffResponse{}, nil
}

func (server) Create(_ context.Context, request *rpc.CreateRequest) (*rpc.CreateResponse, error) {
	switch os.Getenv("MEMORY_FAULT") {
	case "spin":
		spinForever()
	case "block":
		lockTwice()
	case "crash":
		writeToNilMap()
	case "work":
		work()
	}
	return &rpc.CreateResponse{Id: request.GetName(), Properties: request.GetProperties()}, nil
}

func (server) Update(_ context.Context, request *rpc.UpdateRequest) (*rpc.UpdateResponse, error) {
	return &rpc.UpdateResponse{Properties: request.GetNews()}, nil
}

func (server) Delete(context.Context, *rpc.DeleteRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, nil
}

func (server) Cancel(context.Context, *emptypb.Empty) (*emptypb.Empty, error) {
	pprof.StopCPUProfile()
	return &emptypb.Empty{}, nil
}

func main() {
	startOwnProfile()
	start := func(*provider.HostClient) (rpc.ResourceProviderServer, error) { return server{}, nil }
	if err := provider.Main("gomemory", start); err != nil {
		log.Fatal(err)
	}
}
