//! Definitions, variables and arrays. `tests/python/test_formulas.py` compares random ones with PyTorch.

use crate::common::assert_near;
use crate::{Lab, assert_agree, last, load, source, values};

/// A (2, 3) matrix of variables, a vector and a number, whose values are 1 to 10.
const VARIABLES: &str = "[variables]\nA = [2, 3]\nv = [3]\ns = []\n[parameters]\nB = [[1, 0], [0, 2], [3, 0]]\nk = 1";

fn value(formula: &str) -> langevin::Result<f64> {
    let model = load(&format!("drift = 0\ndiffusion = '{formula}'\n{VARIABLES}"))?;
    let x: Vec<f64> = (1..=10).map(f64::from).collect();
    Ok(model.evaluator()?.noise(&x, &[1.0; 10])[0])
}

#[test]
fn arrays_have_the_values_that_numpy_gives() {
    for (formula, expected) in [
        ("A[1, 0] + 10 * A[0][2] + 100 * x[-1]", 1034.0),
        ("(A @ v)[1]", 122.0),
        ("(A @ B)[1, 0] + (v @ B)[1] / 100", 22.16),
        ("A.T[2, 1] - A[:, 1:][1][0]", 1.0),
        ("v @ roll(v, 1) + roll(A, -k, axis=0)[0, 0] / 10 + roll(A, 1)[1, 0] / 100", 191.43),
        ("sum(A, axis=0) @ v + mean(A, axis=-1)[1]", 177.0),
        ("sum(x[::-3]) + sum(x[8:99]) + prod(x[k:k+3])", 65.0),
        ("sum(abs(v[:, None] - v))", 8.0),
        ("sum(2 < A <= 5) + max(A) + min(A, axis=1)[1] + sum(max(v, 8))", 38.0),
        ("sum(if(A > 3, v, s))", 54.0),
        ("logsumexp(1000 * v) + logsumexp(log(A))", 9000.0 + 21f64.ln()),
        ("sum(i, (2 * x)[i + 1] * (i == 9)) + sum(i, v)[0]", 72.0),
    ] {
        assert_near(value(formula).unwrap(), expected, 1e-11, formula);
    }
}

#[test]
fn a_wrong_shape_is_shown_in_its_place() {
    for (text, column, words) in [
        ("sum(A + B)", 9, "the shapes (2, 3) and (3, 2) do not broadcast"),
        ("s * v @ A", 9, "the shapes (3,) and (2, 3)"),
        ("s @ v", 5, "the shapes () and (3,)"),
        ("1 + hypot(v, x)", 5, "(3,) and (10,)"),
        ("2 * v", 1, "the shape (3,), and `x` has the shape (10,)"),
        ("A", 1, "needs 10 rows"),
        ("A[0, 0, 0]", 1, "at most 2 indices"),
        ("s[0]", 1, "no index"),
        ("v[-4]", 3, "indices 0 to 2"),
        ("sum(i, v[i - 1])", 10, "indices 0 to 2"),
        ("sum(v[2:1])", 5, "empty"),
        ("sum(v[::0])", 5, "cannot be 0"),
        ("sum(v[:s])", 8, "whole number"),
        ("sum(A, axis=2)", 13, "no axis 2"),
        ("sum(A, 0)", 5, "`sum(A, axis=0)`"),
        ("exp(axis=0)", 5, "`axis=`"),
        ("arctan(s)", 1, "did you mean `atan`"),
    ] {
        let message = value(text).unwrap_err().to_string();
        let caret = format!("\n    {text}\n    {}^", " ".repeat(column - 1));
        assert!(message.contains(words) && message.ends_with(&caret), "{message}");
    }
}

#[test]
fn wrong_definitions_and_variables() {
    let outer = (1..6).map(|axes| format!("x[:{}]", ", None".repeat(axes))).collect::<Vec<_>>().join(" * ");
    for (rest, words) in [
        ("[define]\na = 'b'\nb = '1'", "only those above it"),
        ("[define]\na = 'a + 1'", "only those above it"),
        ("[define]\nspare = 'x[5]'", "define.spare, column 3"),
        ("[define]\nk = '1'\n[parameters]\nk = 2", "named twice"),
        ("[define]\nt = '1'", "cannot be the name"),
        ("[define]\nlog_prior = '-x^2'", "move it above"),
        ("[parameters]\nwalls = [0, 1]", "move it above"),
        ("[variables]\nw = 3", "needs a shape"),
        ("[variables]\nw = [0]", "needs a shape"),
        ("[variables]\nw = [1024, 1024]\nb = []", "1048577 numbers"),
        ("dimension = 2\n[variables]\nw = [2]", "not both"),
        (&format!("dimension = 64\n[define]\nhuge = '{outer}'"), "operations"),
        (&format!("[define]\ndeep = 'x{}'", "[:]".repeat(5000)), "100 deep"),
    ] {
        let message = load(&format!("drift = 0\ndiffusion = 1\n{rest}")).unwrap_err().to_string();
        assert!(message.contains(words), "{rest}: {message}");
    }
}

#[test]
fn a_long_chain_of_definitions_is_built_once() {
    let links: String = (1..1000).map(|link| format!("a{link} = 'max(a{0}, a{0}) + x'\n", link - 1)).collect();
    let model = load(&format!("drift = 'a999'\ndiffusion = 1\n[define]\na0 = 'x'\n{links}")).unwrap();
    assert_eq!(model.evaluator().unwrap().drift(&[2.0]), [2000.0]);
}

#[test]
fn theta_is_a_vector_too() {
    let model = load("dimension = 2\ndrift = 0\nnoise = 'x * theta + theta[2:4]'").unwrap();
    assert_eq!(model.definition.thetas, 4);
    assert_eq!(model.evaluator().unwrap().noise(&[2.0, 3.0], &[1.0, 10.0, 100.0, 1000.0]), [102.0, 1030.0]);
    for noise in ["theta[-1]", "theta[1:]"] {
        assert!(load(&format!("dimension = 2\ndrift = 0\nnoise = '{noise}'")).is_err(), "{noise}");
    }
}

const CLASSES: &str = "a,b,label,note\n1,0.5,0,x\n-1,2,2,y\n0.25,-1,1,z\n2,1,2,w\n";

fn a_column_gives_an_index(lab: &Lab) {
    lab.scratch.write("classes.csv", CLASSES);
    let sample = |model: &str, average: &str, output: &str| {
        let flags = "--data classes.csv --steps 20 --step-size 0.1 --particles 40 --spread 1";
        lab.run_to(&format!("sample {} {flags} --average 'm={average}'", source(model)), output)
    };
    let arrays =
        "loss = 'logsumexp(z) - z[label]'\n[variables]\nW = [3, 2]\n[define]\nz = 'W @ row[0:2]'\nsize = 'sum(W^2)'";
    let [u, v, w] = [0, 2, 4].map(|first| format!("(x[{first}] * a + x[{}] * b)", first + 1));
    let plain = format!(
        "dimension = 6\nloss = 'log(exp{u} + exp{v} + exp{w}) - if(label == 0, {u}, if(label == 1, {v}, {w}))'"
    );
    let expected = sample(&plain, "sum(i, x[i]^2)", "plain.h5");
    assert_agree(&sample(arrays, "size", "arrays.h5"), &expected, &["position", "average"], 1e-4);
    assert!(last(&expected, "average") > 1.0 && values(&expected, "position").len() == 240);
}

on_both!(a_column_gives_an_index);

#[test]
fn what_a_row_cannot_give_is_refused() {
    let lab = Lab::cpu();
    lab.scratch.write("classes.csv", CLASSES);
    lab.scratch.write("line.csv", "x,y\n1,2\n3,5\n");
    for (model, flags, words) in [
        ("loss = 'x[label + 1]'", "", "data row 2 gives an index of 3"),
        ("loss = 'x[label - 1]'", "", "data row 1 gives an index of -1"),
        ("loss = 'x[b]'", "", "index of 0.5"),
        ("loss = 'x[label + x[0]]'", "", "depends on neither"),
        ("loss = 'x[0] * sum(row)'", "", "`note`"),
        ("loss = 'z'\n[define]\nz = 'x[label]'", "--average z", "may use the column `label`"),
        ("loss = 'x[0] * a'\n[define]\na = '2'", "", "is a column and has another meaning"),
        ("loss = 'x[0] * (g == \"y\")'\n[define]\ng = 'label'", "", "a label can only"),
        ("log_likelihood = 'x[label]'\nlog_prior = 'a'", "", "may use the column `a`"),
    ] {
        let line = format!("sample {} --data classes.csv {flags}", source(&format!("dimension = 3\n{model}")));
        lab.scratch.refuses(&lab.line(&line, "run.h5"), words);
    }
    lab.scratch.write("more.csv", "label\n0\n7\n");
    let line = format!("sample {} --data classes.csv --test-data more.csv", source("dimension = 3\nloss = 'x[label]'"));
    lab.scratch.refuses(&lab.line(&line, "run.h5"), "more.csv: its data row 2 gives an index of 7");
    let line = source("dimension = 2\nloss = '(x[0] + x[1] * x - y)^2 + sum(x^2)'");
    lab.scratch.refuses(&lab.line(&format!("sample {line} --data line.csv"), "run.h5"), "`x` is a column here");
}
