//! Tables as people save them.

use crate::common::{Scratch, assert_near};
use crate::{Lab, last, source};
use langevin::{Model, ModelSettings};

pub const BY_NAME: &str = "x * dose + response";
pub const BY_PLACE: &str = "x * row[0] + row[1]";
const FIRST: &str = "x * row[0]";

fn load(loss: &str, keys: &str, bytes: impl AsRef<[u8]>) -> Result<Model, String> {
    let scratch = Scratch::new();
    let model_source = Some(format!("loss = '''{loss} '''\ntable = {{ {keys} }}"));
    let options = ModelSettings { data: Some(scratch.write("t.csv", bytes)), model_source, ..Default::default() };
    options.load().map_err(|cause| cause.to_string())
}

pub fn read(loss: &str, keys: &str, bytes: impl AsRef<[u8]>) -> Result<Vec<f64>, String> {
    load(loss, keys, bytes).map(|model| model.table.unwrap().values)
}

#[test]
fn common_forms_give_the_same_numbers() {
    for (loss, text) in [
        (BY_NAME, "dose,response\n1.5,-2\n3,40\n"),
        (BY_NAME, "dose,response\r1.5,-2\r3,40"),
        (BY_NAME, "Trial 7, 2024\n\nname,response,dose,\n\"Smith, J\",-2,1.5,\n,,,\nLee,4e1,+3,\n"),
        (BY_NAME, "dose,response\n1.5,-2,\n3,40,\n"),
        (BY_NAME, "dose;response\n1,5;−2\n3;40,0\n"),
        (BY_NAME, "Dose,RESPONSE\n1.5,'-2'\n3,'40'\n"),
        (BY_NAME, "dose,response,note\n1.5,-2,late; 5\n3,40,ok\n"),
        (BY_NAME, "dose,response,note\n1.5,-2,\"ditto\n3,40,\"ditto\n"),
        (BY_NAME, "dose,note,response\n1.5,\"seen \"\"twice\"\"\non May 3, 2024\",-2\n3,5\" nail,40\n"),
        // R's write.csv, write.table and print.
        (BY_NAME, "\"\",\"dose\",\"response\"\n\"1\",1.5,-2\n\"2\",3,40\n"),
        (BY_NAME, "\"dose\" \"response\"\n\"1\" 1.5 -2\n\"2\" 3 40\n"),
        (BY_NAME, "\"dose\"\t\"response\"\t\"note\"\n\"1\"\t1.5\t-2\t\"\"\n\"2\"\t3\t40\t\"\"\n"),
        (BY_NAME, "  dose response\n1  1.5       -2\n2  3.0       40\n"),
        // pandas' to_csv(sep=" ").
        (BY_NAME, " dose response\n0 1.5 -2\n1 3.0 40\n"),
        (BY_NAME, "# dose response\n1.5  -2 # late\n# 1000 1000\n  3  40\n"),
        (BY_NAME, "# dose,response\n1.5,-2\n#1000,1000\n3,40\n"),
        (BY_NAME, "# seed = 42\n# dose response\n1.5\t-2\n3\t40\n"),
        (BY_NAME, "#,dose,response\n1,1.5,-2\n2,3,40\n"),
        (BY_PLACE, "1.5,-2\n3,40\n"),
        (BY_PLACE, "1.5,-2,x\n3,40,row\n"),
        (BY_PLACE, "1,5 -2\n3,0 40\n"),
        (BY_PLACE, "sep=;\ndose;response\n1.5;-2\n3;40\n"),
        (BY_PLACE, "Doses\ndose (mg)\tresponse (%)\n1.5\t-2\n3\t40\n"),
        (BY_PLACE, "dose,response\nmg,%\n1.5,-2\n3,40\n"),
        (BY_PLACE, "# seed = 42\n1.5 -2\n3 40\n"),
        (
            BY_PLACE,
            "# Created by Octave 9.2.0\n# name: A\n# type: matrix\n# rows: 2\n# columns: 2\n 1.5 -2\n 3 40\n\n\n",
        ),
    ] {
        assert_eq!(read(loss, "", text), Ok(vec![1.5, -2.0, 3.0, 40.0]), "{text}");
    }
    assert_eq!(read("x * value", "", "value\r\n1,9\r\n2,9\r\n"), Ok(vec![1.9, 2.9]));
    assert_eq!(read(BY_NAME, "", "dose,response\n1.200,TRUE\n950,False\n"), Ok(vec![1.2, 1.0, 950.0, 0.0]));
    assert_eq!(read(BY_PLACE, "", "# a b\n1 1\n2 2\n3 3\n"), Ok(vec![1.0, 1.0, 2.0, 2.0, 3.0, 3.0]));
}

#[test]
fn a_fault_is_named_with_its_line() {
    for (loss, text, words) in [
        (BY_NAME, "dose,response\r\n1,2\r\n\r\n3,NA\r\n", "line 4, column `response`: `NA`"),
        (BY_NAME, "dose,response\n1,2\n,4\n", "line 3, column `dose` is empty"),
        (BY_NAME, "dose,response\n1,2\n#DIV/0!,4\n", "line 3, column `dose`: `#DIV/0!`"),
        (BY_NAME, "dose,response,c\n1,10,100\n2 10,100\n3,10,100\n", "line 3 has 2 cells"),
        (BY_NAME, "z dose response c\n1.0 1 10 700\n 2 20 700\n1.0 3 30 700\n", "line 3 has 3 cells"),
        (BY_NAME, "dose,response\n1,2\n3,4,5\n", "line 3 has 3 cells"),
        (BY_NAME, "dose,response,note\n1,2,\"\n3,4,\"\n", "line 2 opens a quote"),
        (BY_NAME, "dose,response\nmg,%\n1,2\n", "line 2, column `dose`: `mg`"),
        (BY_NAME, "dose,response\n1,inf\n", "not a finite number"),
        (BY_NAME, "dose,response,dose\n1,2,3\n", "another meaning"),
        (BY_NAME, "doses,response\n1,2\n", "did you mean `doses`"),
        (BY_NAME, "# dose response\n# response dose\n1 2\n", "lines 1 and 2"),
        (BY_NAME, "# name: dose\n1 2\n3 4\n", "no header"),
        (BY_NAME, "dose,response\n", "no row of numbers"),
        (BY_NAME, "", "no row of numbers"),
        (BY_NAME, "d\0o\0s\0e\0", "UTF-16"),
        (BY_NAME, "[{\"dose\": 1, \"response\": 2}]\n", "JSON"),
        (BY_PLACE, "+1 1:0.7 3:-1\n-1 2:0.5\n", "LIBSVM"),
        (BY_PLACE, "a,b\n1,5,2,5\n3,5,4,5\n", "line 2 has 4 cells, for the 2 names on line 1"),
        (BY_PLACE, "a,b,c\n1 2 3\n4,5,6\n7,8,9\n", "line 2 is unlike"),
        (BY_PLACE, "NA,NA\n4,5\n7,8\n", "line 1 is unlike"),
        (FIRST, "a\n1\n\"\"\n2\n", "line 3, column `a` is empty"),
    ] {
        let message = read(loss, "", text).expect_err(text);
        assert!(message.contains(words), "{text}: {message}");
    }
}

#[test]
fn two_readings_are_refused_until_a_key_settles_them() {
    type Reading = (&'static str, &'static [f64]);
    let cases: [(&str, &str, usize, &[Reading]); 20] = [
        (FIRST, "0,1\n10,20\n12,22\n", 1, &[("header = true", &[10.0, 12.0])]),
        (BY_PLACE, "0,1\n2,3\n", 1, &[("header = false", &[0.0, 1.0, 2.0, 3.0])]),
        (FIRST, "0,1,label\n10.5,20.5,1\n11.5,21.5,0\n", 1, &[("header = true", &[10.5, 11.5])]),
        ("x * row[1]", "country,2019,2020\nPeru,10,20\nChad,12,22\n", 1, &[("header = true", &[10.0, 12.0])]),
        (FIRST, "400 410\n0.5 0.25\n1.5 0.75\n", 1, &[("header = true", &[0.5, 1.5])]),
        (
            FIRST,
            "\"a\" \"b\"\n\"1\" 10 100\n\"2\" 20 200\n",
            2,
            &[("row_names = true", &[10.0, 20.0]), ("row_names = false", &[1.0, 2.0])],
        ),
        (FIRST, ",a\n0,10\n1,20\n", 2, &[("row_names = true", &[10.0, 20.0]), ("row_names = false", &[0.0, 1.0])]),
        ("x * a", "a b\n1 10 100\n", 2, &[("row_names = true", &[10.0]), ("row_names = false", &[1.0])]),
        ("x * a", " a note\n0 10 \n1 20 \n", 2, &[("row_names = false", &[0.0, 1.0])]),
        (FIRST, "value\r\n1,9\r\n2,9\r\n", 2, &[("decimal = 'comma'", &[1.9, 2.9])]),
        (FIRST, "1,9\n2,9\n", 1, &[("decimal = 'comma'", &[1.9, 2.9]), ("decimal = 'point'", &[1.0, 2.0])]),
        ("x * a", "a;b\n1.200;3\n950;4\n", 2, &[("decimal = ','", &[1200.0, 950.0]), ("decimal = '.'", &[1.2, 950.0])]),
        ("x * a", "a\tb\n1,234\t2\n", 2, &[("decimal = 'comma'", &[1.234]), ("decimal = 'point'", &[1234.0])]),
        ("x * a", "a,b\n\"1,234.5\",2\n", 2, &[("decimal = 'point'", &[1234.5])]),
        (
            "x * row[1]",
            "Jan 5,3\nFeb 7,4\n",
            1,
            &[("separator = 'comma'", &[3.0, 4.0]), ("separator = ' '", &[5.3, 7.4])],
        ),
        ("x * a", "id,a\n1,1\n2,2\nTotal,3\n", 4, &[("footer = 1", &[1.0, 2.0]), ("footer = 0", &[1.0, 2.0, 3.0])]),
        ("x * a", "id,a\n1,1.5\n2,2\nSumme,3.5\n", 4, &[("footer = 1", &[1.5, 2.0])]),
        ("x * a", "id;a\n1;1,5\n2;2,5\nMittelwert;2\n", 4, &[("footer = 1", &[1.5, 2.5])]),
        ("x * a", "id,a\nA,3.33\nB,3.33\nC,13.33\nSumme,20.00\n", 5, &[("footer = 1", &[3.33, 3.33, 13.33])]),
        ("x * a", "id,a\nred,1\n#ff0,2\n", 3, &[("comments = true", &[1.0]), ("comments = false", &[1.0, 2.0])]),
    ];
    for (loss, text, line, readings) in cases {
        let message = read(loss, "", text).expect_err(text);
        for (keys, values) in readings {
            let key = format!("`table.{}`", keys.split(' ').next().unwrap());
            assert!(message.contains(&format!("line {line}")) && message.contains(&key), "{text}: {message}");
            assert_eq!(read(loss, keys, text).as_deref(), Ok(*values), "{keys}: {text}");
        }
    }
    assert!(read(FIRST, "", "2 3\n1 2 3\n4 5 7\n").unwrap_err().contains("`table.skip`"));
    assert_eq!(read(FIRST, "skip = 1", "2 3\n1 2 3\n4 5 7\n"), Ok(vec![1.0, 4.0]));
    assert!(!read("x * a", "", "a,b\n1,2\n3\n5,6\n").unwrap_err().contains("footer"));
    assert!(read(FIRST, "heading = true", "1\n").unwrap_err().contains("`header`"));
}

#[test]
fn labels_are_compared() {
    let text = "sex,class,y\nM,'-1',2\n\"F\",'1',3\nM,'1',5\n";
    let model = load("x * y * (sex == 'M') + (\"-1\" != class) + (row[0] == 'F') * class", "", text).unwrap();
    assert_eq!(
        model.table_summary().unwrap(),
        "3 rows of sex == 'M' (in 2), sex == 'F' (in 1), class == '-1' (in 1), class, y"
    );
    assert_eq!(model.evaluator().unwrap().drift(&[0.0]), [-2.0 / 3.0 - 5.0 / 3.0]);
    assert_eq!(read("x * (toss == 'H')", "", "toss\nH\nT\n"), Ok(vec![1.0, 0.0]));
    assert_eq!(read("x * (g == 'AA') + (g == 'Aa')", "", "g\nAa\nAA\nbb\n"), Ok(vec![0.0, 1.0, 1.0, 0.0, 0.0, 0.0]));
    for (loss, text, words) in [
        ("x * sex", text, "line 2, column `sex`: `M` is not a number; a label is compared"),
        ("x * (sex == 'male')", text, "no row has the label 'male' in column `sex`"),
        ("x * (sex == 'M')", "sex,y\nM,1\nm,2\n", "line 3, column `sex`: `m`"),
        ("x * (sex == 'M')", "sex,y\nM,1\nNA,2\n", "line 3, column `sex`: `NA`"),
        ("x * (row[0] == 'H')", "H\nT\n", "`table.header`"),
        ("x * (sex < 'M')", text, "only be compared with a column"),
        ("y * (x == 'M')", text, "only be compared with a column"),
        ("x * (sex == 'M)", text, "not closed"),
    ] {
        let message = read(loss, "", text).expect_err(loss);
        assert!(message.contains(words), "{loss}: {message}");
    }
}

fn a_loss_on_labels_finds_their_share(lab: &Lab) {
    lab.scratch.write("tosses.csv", "toss\nH\nT\nH\nH\n");
    let model = source("loss = \"(x - (toss == 'H'))^2 / 2\"");
    let file = lab.run(&format!("sample {model} --data tosses.csv --particles 400 --step-size 1 --steps 1 --batch 16"));
    assert_near(last(&file, "mean"), 0.75, 4.0 * (0.75 * 0.25 / 6400f64).sqrt(), "the share of heads");
}

on_both!(a_loss_on_labels_finds_their_share);

#[test]
fn keys_reach_a_built_in_model_and_are_no_part_of_the_identity() {
    let lab = Lab::cpu();
    let run = "sample quadratic-sum --particles 10 --steps 2 --step-size 1/252";
    std::fs::create_dir(lab.scratch.path("quadratic-sum")).unwrap();
    lab.scratch.write("plain.csv", "a\n1200\n950\n");
    lab.scratch.write("sheet.csv", "id;a\n1;1.200\n2;950\nTotal;2.150\n");
    let plain = lab.run_to(&format!("{run} --data plain.csv"), "plain.h5");
    let sheet = lab.run_to(&format!("{run} --data sheet.csv --table decimal=comma --table footer=1"), "sheet.h5");
    assert_eq!(plain.table("identity").unwrap(), sheet.table("identity").unwrap());
    assert_eq!(plain.table("config").unwrap()["step_size"].as_float(), Some(1.0 / 252.0));

    // The keys go with the table, which must still give the same numbers.
    lab.run("sample --init sheet.h5 --steps 1");
    lab.scratch.write("sheet.csv", "id;a\n1;1.200\n2;951\nTotal;2.151\n");
    lab.scratch.refuses(&lab.line("sample --init sheet.h5 --steps 1", "next.h5"), "no longer gives the numbers");
    lab.run("sample --init sheet.h5 --steps 1 --data plain.csv");
}
