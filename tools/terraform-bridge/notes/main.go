// A small provider on pulumi-go-provider's infer package. It keeps notes in memory, and leaves Check, Diff and the
// handling of secrets and unknowns to that package, which is what the tests are about.
package main

import (
	"context"
	"fmt"
	"os"
	"sync"

	"github.com/pulumi/pulumi-go-provider/infer"
)

type Note struct{}

type Author struct {
	Name  string  `pulumi:"name"`
	Email *string `pulumi:"email,optional"`
}

type NoteArgs struct {
	Text     string            `pulumi:"text"`
	Priority *int              `pulumi:"priority,optional"`
	Pin      *string           `pulumi:"pin,optional" provider:"secret"`
	Authors  []Author          `pulumi:"authors,optional"`
	Tags     map[string]string `pulumi:"tags,optional"`
}

type NoteState struct {
	NoteArgs
	Length int `pulumi:"length"`
}

var notes sync.Map

func stateOf(args NoteArgs) NoteState {
	return NoteState{NoteArgs: args, Length: len(args.Text)}
}

func (Note) Create(_ context.Context, request infer.CreateRequest[NoteArgs]) (infer.CreateResponse[NoteState], error) {
	state := stateOf(request.Inputs)
	if !request.DryRun {
		notes.Store(request.Name, state)
	}
	return infer.CreateResponse[NoteState]{ID: request.Name, Output: state}, nil
}

func (Note) Update(_ context.Context, request infer.UpdateRequest[NoteArgs, NoteState]) (infer.UpdateResponse[NoteState], error) {
	state := stateOf(request.Inputs)
	if !request.DryRun {
		notes.Store(request.ID, state)
	}
	return infer.UpdateResponse[NoteState]{Output: state}, nil
}

func (Note) Read(_ context.Context, request infer.ReadRequest[NoteArgs, NoteState]) (infer.ReadResponse[NoteArgs, NoteState], error) {
	stored, exists := notes.Load(request.ID)
	if !exists {
		return infer.ReadResponse[NoteArgs, NoteState]{}, nil
	}
	state := stored.(NoteState)
	return infer.ReadResponse[NoteArgs, NoteState]{ID: request.ID, Inputs: state.NoteArgs, State: state}, nil
}

func (Note) Delete(_ context.Context, request infer.DeleteRequest[NoteState]) (infer.DeleteResponse, error) {
	notes.Delete(request.ID)
	return infer.DeleteResponse{}, nil
}

func main() {
	provider, err := infer.NewProviderBuilder().WithResources(infer.Resource(Note{})).Build()
	if err == nil {
		err = provider.Run(context.Background(), "notes", "0.1.0")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
