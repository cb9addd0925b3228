use pulumi_stress_proto::Bag;
use serde_json::json;

use super::{generate::Shape, *};

#[test]
fn references_give_values_order_and_dependencies() {
    let all = registered(
        r#"
resources:
  last:
    type: a:b:C
    properties:
      fixed: 1.50
      text: ${group[1].n} of ${first.id}, $${literal}
      deep: ${first.a.b[0]["c.d"]}
      whole: ${first}
    options: {dependsOn: ["${group}", "${first}"], parent: "${first}", provider: "${explicit}", import: "${first.urn}"}
  group: {type: a:b:C, count: 2, properties: {n: "${index}"}}
  first: {type: a:b:C, name: renamed, properties: {a: {b: [{c.d: true}]}}}
  explicit: {type: pulumi:providers:a}
"#,
    );
    let names: Vec<_> = all.iter().map(|resource| resource.name.as_str()).collect();
    assert_eq!(names, ["group-0", "group-1", "renamed", "explicit", "last"]);
    let (last, first) = (&all[4], "a:b:C::renamed");
    let whole = special::reference(first, Some("id-renamed"));
    assert_eq!(
        inputs(last),
        json!({"fixed": 1.5, "text": "1 of id-renamed, ${literal}", "deep": true, "whole": whole})
    );
    assert_eq!(
        json!(last.input_dependencies),
        json!({"text": ["a:b:C::group-1", first], "deep": [first], "whole": [first]})
    );
    assert_eq!(json!(last.depends_on), json!([["a:b:C::group-0", "a:b:C::group-1"], [first]]));
    assert_eq!((last.parent.as_deref(), last.import.as_deref()), (Some(first), Some(first)));
    assert_eq!(last.provider.as_deref(), Some("pulumi:providers:a::explicit::id-explicit"));
}

#[test]
fn members_share_what_is_the_same_for_all() {
    let all = registered(
        "resources:\n  a: {type: a:b:C, count: 2, properties: {x: {fn::generate: {shape: string, bytes: 1KiB}}}}\n  \
         b: {type: a:b:C, count: 2, properties: {peer: '${a[index].id}'}, options: {dependsOn: '${a}'}}",
    );
    assert_eq!(all[0].inputs.bytes().as_ptr(), all[1].inputs.bytes().as_ptr());
    assert!(Arc::ptr_eq(&all[2].depends_on[0], &all[3].depends_on[0]));
    assert_eq!(inputs(&all[3]), json!({"peer": "id-a-1"}));
}

#[test]
fn secrets_and_unknowns_spread_to_what_is_made_of_them() {
    let plan = plan(
        "variables: {key: {fn::secret: {part: hush}}}\nresources:\n  a: {type: a:b:C, properties: {s: '${key}'}}\n  \
         b: {type: a:b:C, properties: {text: 'x${a.s.part}', json: {fn::toJSON: ['${key}']}, id: 'x${a.id}', later: '${a.no.such}'}}",
    );
    let (text, json) = (special::secret("xhush".into()), special::secret(r#"[{"part":"hush"}]"#.into()));
    let unknown = special::unknown();
    let previewed = inputs(&resources(&plan.steps[0].stack, true)[1]);
    assert_eq!(previewed, json!({"text": text, "json": json, "id": unknown, "later": unknown}));
    assert_eq!(
        members(&plan.steps[0].stack, false).unwrap_err(),
        "test.yaml:5:111: `a` has no `no`; expected one of: s"
    );
}

#[test]
fn functions_compute_as_in_pulumi_yaml() {
    let all = registered(
        r#"
resources:
  a:
    type: a:b:C
    properties:
      join: {fn::join: ["-", [a, 1, true]]}
      pick: {fn::select: [1, {fn::split: [",", "a,b"]}]}
      encoded: {fn::toBase64: hello}
      decoded: {fn::fromBase64: aGVsbG8=}
      archive: {fn::assetArchive: {f: {fn::stringAsset: abc}}}
      file: {fn::fileAsset: Cargo.toml}
      same: {fn::stringAsset: {fn::readFile: Cargo.toml}}
"#,
    );
    let all = inputs(&all[0]);
    assert_eq!([&all["join"], &all["pick"], &all["encoded"], &all["decoded"]], ["a-1-true", "b", "aGVsbG8=", "hello"]);
    assert_eq!(special::signature(&all["archive"]), Some(special::ARCHIVE));
    assert_eq!(
        all["archive"]["assets"]["f"]["hash"],
        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    );
    assert_eq!(all["file"]["hash"], all["same"]["hash"]);
    assert_eq!(all["file"]["path"], concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml"));
}

#[test]
fn an_invoke_is_called_once_unless_it_uses_the_index() {
    let plan = plan(
        r#"
variables:
  found: {fn::invoke: {function: a:b:get, arguments: {of: "${first.id}"}}}
resources:
  first: {type: a:b:C}
  each:
    type: a:b:C
    count: 2
    properties:
      shared: ${found.of}
      own: {fn::invoke: {function: a:b:get, arguments: {n: "${index}"}, return: n}}
"#,
    );
    let all = members(&plan.steps[0].stack, false).unwrap();
    assert_eq!(all.iter().filter(|member| matches!(member, Member::Invoke(_))).count(), 3);
    let last = resources(&plan.steps[0].stack, false).pop().unwrap();
    assert_eq!(inputs(&last), json!({"shared": "id-first", "own": 1}));
    assert_eq!(json!(last.input_dependencies), json!({"shared": ["a:b:C::first"]}));
}

#[test]
fn objects_wait_for_their_namespace_and_their_crd() {
    let folder = tempfile::tempdir().unwrap();
    let manifest = "
{apiVersion: x.io/v1, kind: Thing, metadata: {name: t, namespace: home, annotations: {own: '${kept}'}}}
---
kind: List
items:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: free}}
- {apiVersion: v1, kind: NamespaceList, items: [{metadata: {name: home}}]}
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: d}, spec: {group: x.io, names: {kind: Thing}}}
";
    std::fs::write(folder.path().join("m.yaml"), manifest).unwrap();
    let all = registered(&format!(
        "resources:\n  m: {{manifest: {{path: {:?}, annotations: {{added: true}}}}, options: {{ignoreChanges: data}}}}\n  \
         after: {{type: a:b:C, properties: {{second: '${{m[1].metadata.name}}'}}}}",
        folder.path()
    ));
    let names: Vec<_> = all.iter().map(|resource| resource.name.as_str()).collect();
    assert_eq!(names, ["m:home", "m:d", "m:home/t", "m:free", "after"]);
    let needed =
        ["kubernetes:core/v1:Namespace::m:home", "kubernetes:apiextensions.k8s.io/v1:CustomResourceDefinition::m:d"];
    assert_eq!((json!(all[2].depends_on), json!(all[3].depends_on)), (json!([needed]), json!([])));
    assert_eq!(all[2].type_token, "kubernetes:x.io/v1:Thing");
    assert_eq!(inputs(&all[2])["metadata"]["annotations"], json!({"own": "${kept}", "added": "true"}));
    assert!(all[..4].iter().all(|object| object.verbatim && object.fixed.ignore_changes == ["data"]));
    assert_eq!(inputs(&all[4]), json!({"second": "free"}));
}

#[test]
fn names_clash_only_if_their_urns_would() {
    assert_refused("resources: {a: {type: a:b:C, count: 3}, a-2: {type: a:b:C}}", "are named `a-2`");
    assert_refused("resources: {a: {type: a:b:C, count: 3}, b: {type: a:b:C, name: a, count: 1}}", "are named `a-0`");
    assert_refused("resources: {a: {type: a:b:C, name: 'x${index}', count: 2}, x1: {type: a:b:C}}", "are named `x1`");
    let apart = "resources: {a: {type: a:b:C, count: 3}, a-3: {type: a:b:C}, a-1: {type: a:b:D}, \
                 a-0: {type: a:b:C, options: {parent: '${a-1}'}}}";
    assert_eq!(registered(apart).len(), 6);
}

#[test]
fn generated_values_follow_the_seed_and_the_place_alone() {
    let body = "variables: {r: 1}\nsteps: [up, {up: {set: {r: 2}}}]\nresources: {a: {type: a:b:C, properties: {\
                x: &g {fn::generate: {shape: string, bytes: 16}}, y: *g, w: {fn::generate: {shape: wide, keys: 3}}}}}";
    let at = |body: &str, seed, step: usize| {
        inputs(&resources(&scenario(body).plan(&bindings(seed, &[])).unwrap().steps[step].stack, false)[0])
    };
    let first = at(body, 1, 0);
    // The same on every architecture, and in every release.
    assert_eq!(first["x"], "b2pfx5fehqk4ow2q");
    assert_eq!(first["w"].as_object().unwrap().len(), 3);
    assert_ne!(first["x"], first["y"]);
    assert_ne!(first["x"], at(body, 2, 0)["x"]);
    assert_eq!(first, at(&format!("# moved\n{body}"), 1, 1));
}

#[test]
fn a_generated_crd_has_the_depth_and_size_asked_for() {
    model::large_stack::run(|| {
        for (depth, bytes) in (6..14).map(|depth| (depth, 5_000)).chain([(38, 40_000), (2_000, 300_000)]) {
            let bag = Bag::from_value(&Shape::Crd { depth, bytes }.generate(1, "place", 0));
            assert_eq!(bag.scan().unwrap().depth as usize, depth);
            assert!(bag.bytes().len().abs_diff(bytes) < 20, "{} bytes at depth {depth}", bag.bytes().len());
        }
        let all =
            registered("resources: {a: {type: a:b:C, properties: {x: {fn::generate: {shape: nested, depth: 2000}}}}}");
        assert_eq!(all[0].inputs.scan().unwrap().depth, 2001);
    });
}

#[test]
fn each_generated_crd_has_a_name_of_its_own() {
    let all = registered("resources: {a: &a {type: a:b:C, count: 2, properties: {fn::generate: {shape: crd}}}, b: *a}");
    let names: std::collections::HashSet<_> = all.iter().map(|crd| inputs(crd)["metadata"]["name"].clone()).collect();
    assert_eq!(names.len(), 4);
}
