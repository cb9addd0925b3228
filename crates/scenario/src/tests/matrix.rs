use super::*;

fn cells(matrix: &str, overrides: &[&str]) -> Vec<String> {
    let scenario = scenario(&format!("variables: {{other: 0}}\nmatrix: {matrix}"));
    let line =
        |cell: Variables| cell.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ");
    scenario.cells(&bindings(1, overrides).variables).unwrap().into_iter().map(line).collect()
}

#[test]
fn the_last_axis_changes_fastest() {
    assert_eq!(
        cells("{a: [1, 2], b: [3.9, 3.10]}", &[]),
        ["a=1 b=3.9", r#"a=1 b="3.10""#, "a=2 b=3.9", r#"a=2 b="3.10""#]
    );
    assert_eq!(cells("", &[]), [""]);
}

#[test]
fn include_adds_to_the_cells_that_it_fits_or_else_is_a_cell() {
    let matrix = "{a: [1, 2], b: [1, 2], exclude: [{a: 2, b: '2'}], include: [{a: 1, c: 5}, {a: 3, b: 1}]}";
    assert_eq!(cells(matrix, &[]), ["a=1 b=1 c=5", "a=1 b=2 c=5", "a=2 b=1", "a=3 b=1"]);
    assert_eq!(cells("{include: [{a: 1}, {a: 2}]}", &[]), ["a=1", "a=2"]);
}

#[test]
fn an_override_pins_its_axis() {
    let matrix = "{a: [1, 2], b: [1, 2], exclude: [{a: 2, b: 2}], include: [{a: 3, b: 1}]}";
    assert_eq!(cells(matrix, &["a=2", "other=1", "undeclared=1"]), ["a=2 b=1 other=1"]);
    assert_eq!(cells(matrix, &["a=2", "b=2"]), ["a=2 b=2"]);
    assert_eq!(cells("{include: [{a: 1, b: 1}, {a: 2, b: 2}]}", &["a=2"]), ["a=2 b=2"]);
}

#[test]
fn expectations_differ_by_cell() {
    let body = "resources: {r: {type: a:b:C}}\nmatrix: {sdk: [3.9, 3.10, 3.1]}\n\
                expect: [{kind: error, text: boom, when: {sdk: ['3.9', 3.10]}}]";
    let runs = scenario(body).check_cells(&Variables::new()).unwrap();
    assert_eq!(runs.iter().map(|(_, summary)| summary.expect.len()).collect::<Vec<_>>(), [1, 1, 0]);
    assert_eq!(plan(body).expect[0].text, ["boom"]);
}

#[test]
fn a_mistake_in_any_cell_is_found() {
    let refused = |matrix, part| {
        assert_refused(&format!("resources: {{r: {{type: a:b:C, count: '${{n}}'}}}}\nmatrix: {matrix}"), part)
    };
    refused("{n: [1, many]}", "expected a whole number, but found `many`");
    refused("{n: []}", "`n` has no values");
    refused("{n: ['${tmp}']}", "the matrix cannot use it");
    refused("{n: [1], exclude: [{n: 1}]}", "leaves no cell");
    refused("{n: [1], exclude: [{m: 1}]}", "unknown axis `m`");
    refused("{a: [1, 2], include: [{a: 1, n: 1}]}", "no value in some cells");
}
