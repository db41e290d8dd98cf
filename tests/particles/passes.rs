//! Means over all the rows of a table, wherever a program takes them.

use crate::Lab;
use crate::common::assert_near;
use langevin::internal::dynamics::{Chain, Dynamics, Gradient, Minibatch, Start, plus};
use langevin::internal::formula::{Code, Graph, Input, Program, Turn};
use langevin::internal::method::Method;
use langevin::internal::particles::engine::accumulator::Accumulator;
use langevin::internal::particles::engine::backend::RecordGrid;
use langevin::internal::particles::engine::ensemble::{Ensemble, Shape};
use langevin::internal::particles::engine::real::Real;
use langevin::internal::particles::engine::runner::Runner;
use langevin::internal::particles::engine::tally::Layout;
use langevin::{Control, Model, ModelSettings};

on_both!(means_are_right_in_every_stage, a_long_mean_is_accurate_in_f32);

/// A row's feature and label.
fn row(row: usize) -> [f64; 2] {
    [(row * 37 % 101) as f64 / 32.0 - 1.5, (row % 3 % 2) as f64]
}

/// Logistic regression with a ridge.
fn regression(lab: &Lab, rows: usize) -> Model {
    let lines: String = (0..rows).map(row).map(|[a, y]| format!("{a},{y}\n")).collect();
    let data = Some(lab.scratch.write("rows.csv", format!("a,y\n{lines}")));
    let source = "dimension = 2\nloss = 'softplus(x[0] + a * x[1]) - y * (x[0] + a * x[1]) + x[1]^2 / 4'";
    ModelSettings { model_source: Some(source.into()), data, ..Default::default() }.load().unwrap()
}

/// Its loss and its gradient.
fn by_hand(rows: usize, [u, v]: [f64; 2]) -> [f64; 3] {
    let mut sums = [0.0; 3];
    for [a, y] in (0..rows).map(row) {
        let z = u + a * v;
        let residual = 1.0 / (1.0 + (-z).exp()) - y;
        let terms = [z.exp().ln_1p() - y * z + v * v / 4.0, residual, residual * a + v / 2.0];
        sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
    }
    sums.map(|sum| sum / rows as f64)
}

/// Each particle's last state.
fn states<T: Real>(lab: &Lab, model: &Model, program: &Program, particles: u64, steps: u64) -> Vec<Vec<f64>> {
    let layout = Layout { limits: vec![Layout::UNLIMITED; program.channels()], histograms: Vec::new() };
    let shape =
        Shape { keep: u64::MAX, ..Shape::new(program, model.dimension(), RecordGrid { steps, stride: 1 }, layout) };
    let table = model.table.as_ref();
    let ensemble = Ensemble { program, table, seed: 3, shape: &shape, particles: 0..particles, starts: &[] };
    let mut accumulator = Accumulator::<T>::new(&shape, &ensemble.particles);
    let mut runner = Runner::new(&ensemble, std::slice::from_ref(&lab.device), &Control::default()).unwrap();
    while accumulator.done < ensemble.count() {
        runner.slice(&mut accumulator).unwrap();
    }
    accumulator.kept.chunks(shape.lasting).map(|state| state.iter().map(|&value| value.into()).collect()).collect()
}

fn spread() -> Start {
    Start::Normal { mean: vec![0.0; 2], deviation: vec![1.0; 2] }
}

/// Keeps the start, the loss there, and the loss where an exact step leads.
fn keep_losses(Chain { builder, position, interval, .. }: &mut Chain) -> langevin::Result<()> {
    let kept = builder.variable("kept", 4);
    let start = builder.start.next(position);
    let loss = builder.model.objective(&start, interval.time).unwrap()?;
    builder.start.set(&kept, [start[0], start[1], loss]);
    let moved = plus(position, &builder.model.exact_drift(position, interval.time)?);
    builder.step.set(&kept[3..], builder.model.objective(&moved, interval.time).transpose()?);
    Ok(())
}

fn means_are_right_in_every_stage(lab: &Lab) {
    for rows in lab.size(&[1, 8, 13, 256, 1000, 2100][..], &[75]).iter().copied() {
        let model = regression(lab, rows);
        let dynamics = Dynamics::plain(&model.definition, 0.5);
        let program = dynamics.program_with(&spread(), keep_losses).unwrap();
        for state in states::<f64>(lab, &model, &program, 40, 1) {
            let [u, v] = [state[2], state[3]];
            let [loss, du, dv] = by_hand(rows, [u, v]);
            let expected = [u - du / 2.0, v - dv / 2.0, u, v, loss, by_hand(rows, [u - du, v - dv])[0]];
            state.iter().zip(expected).for_each(|(&found, expected)| assert_near(found, expected, 1e-13, "state"));
        }
    }

    // Within a substep, each of whose three slots adds the loss at a point that moves with the slot.
    let model = regression(lab, 50);
    let gradient = Gradient::Minibatch(Minibatch { method: Method::Sgd { batch: 3 }, rows: 50, control_variate: None });
    let dynamics = Dynamics { gradient, ..Dynamics::plain(&model.definition, 0.5) };
    let program =
        dynamics.program_with(&Start::Point(vec![0.5, 1.0]), |Chain { builder, position, interval, .. }| {
            let point = [position[0] + builder.slot(), position[1]];
            let sums = builder.sums(&[builder.model.objective(&point, interval.time).unwrap()?]);
            let kept = builder.variable("kept", 1);
            builder.step.set(&kept, sums);
            Ok(())
        });
    let expected: f64 = [0.5, 1.5, 2.5].map(|u| by_hand(50, [u, 1.0])[0]).iter().sum();
    assert_near(states::<f64>(lab, &model, &program.unwrap(), 3, 1)[2][2], expected, 1e-13, "in a substep");
}

fn a_long_mean_is_accurate_in_f32(lab: &Lab) {
    // At 0 every row's loss is log 2, which a plain sum rounds the same way again and again.
    let rows = lab.size(300_000, 20_000);
    let model = regression(lab, rows);
    let program = Dynamics::plain(&model.definition, 0.5).program_with(&Start::Point(vec![0.0; 2]), keep_losses);
    assert_near(states::<f32>(lab, &model, &program.unwrap(), 1, 0)[0][4], 2f64.ln(), 3e-7, "loss");
}

#[test]
fn few_particles_have_the_bits_of_many() {
    let lab = Lab::cpu();
    for rows in [100, 1000, 1024, 2100] {
        let model = regression(&lab, rows);
        let program = Dynamics::plain(&model.definition, 0.5).program_with(&spread(), keep_losses).unwrap();
        let many = states::<f32>(&lab, &model, &program, 1500, 3);
        for few in [1, 5, 37] {
            assert_eq!(states::<f32>(&lab, &model, &program, few, 3), many[..few as usize], "{rows} rows");
        }
    }
}

#[test]
fn a_wide_regression_has_the_bits_of_its_plain_code() {
    let lab = Lab::cpu();
    let cells = |row: usize| (0..7).map(|column| ((row * 7 + column).pow(2) % 23).to_string()).collect::<Vec<_>>();
    let data = Some(lab.scratch.write("wide.csv", (0..300).map(|row| cells(row).join(",") + "\n").collect::<String>()));
    let source = "dimension = 6\nloss = '(sum(i, row[i] * x[i]) / 9 - row[6])^2 / 99 + row[2] * x[0]^2'";
    let model = ModelSettings { model_source: Some(source.into()), data, ..Default::default() }.load().unwrap();
    let program = Dynamics::plain(&model.definition, 0.1).program(&Start::Point(vec![0.3; 6])).unwrap();
    let table = model.table.as_ref().unwrap();
    let mut expected = vec![0.3; 6];
    for _ in 0..2 {
        let input = |input| if let Input::State(field) = input { expected[field] } else { 0.0 };
        expected = program.step.update.evaluate_on(input, |row| table.row(row));
    }
    for particles in [2, 700] {
        assert!(states::<f64>(&lab, &model, &program, particles, 2).iter().all(|state| *state == expected));
    }
}

#[test]
fn a_loss_and_its_gradient_share_one_pass() {
    let model = regression(&Lab::cpu(), 1000);
    let graph = Graph::default();
    let instance = model.definition.instance(&graph);
    let x = [0, 1].map(|field| graph.input(Input::State(field)) * 2.0);
    let time = graph.input(Input::Step);
    let loss = instance.objective(&x, time).unwrap().unwrap();
    let drift = instance.exact_drift(&x, time).unwrap();
    let code = Code::new(&[loss, -drift[0], -drift[1]]);
    assert_eq!(code.turns().iter().filter(|turn| matches!(turn, Turn::Pass(_))).count(), 1);
    assert!((30_000..60_000).contains(&code.cost()), "{}", code.cost());

    // The derivative of the mean is the same gradient.
    let x = graph.point(&x);
    let derived = Code::new(&[&[loss][..], &loss.gradient(&x)].concat());
    let table = model.table.as_ref().unwrap();
    for code in [code, derived] {
        let found = code.evaluate_on(|input| if input == Input::State(0) { 0.25 } else { -0.5 }, |row| table.row(row));
        for (found, expected) in found.into_iter().zip(by_hand(1000, [0.5, -1.0])) {
            assert_near(found, expected, 1e-13, "loss and gradient");
        }
    }
}
