// Registers twenty resources, each of which takes its value from an earlier one.
import * as pulumi from "@pulumi/pulumi";

class Thing extends pulumi.CustomResource {
    constructor(name: string, value: pulumi.Input<string>) {
        super("test:index:Thing", name, { value });
    }
}

const things: Thing[] = [];
for (let number = 0; number < 20; number++) {
    things.push(new Thing(`thing-${number}`, number ? things[number >> 1].id : "first"));
}
export const last: pulumi.Output<string> = things[19].id;
