//! Schemes that the product does not have, composed with its gradients, couplings and escapes as a new one would be.

use crate::Lab;
use crate::common::assert_near;
use langevin::internal::dynamics::{Dynamics, Euler, Scheme, Start, State, Step, coupling, plus, scaled};
use langevin::internal::formula::{Extents, Program, Test, name};
use langevin::internal::particles::engine::accumulator::Accumulator;
use langevin::internal::particles::engine::backend::RecordGrid;
use langevin::internal::particles::engine::ensemble::{Ensemble, Shape};
use langevin::internal::particles::engine::runner::Runner;
use langevin::internal::particles::engine::tally::Layout;
use langevin::internal::random::{Law, Purpose};
use langevin::{Control, Model, Result};

on_both!(a_gradient_at_a_computed_point_is_right, named_state_is_held_at_an_escape, a_new_draw_shifts_no_other);

/// The explicit midpoint rule for the drift.
struct Midpoint;

impl Scheme for Midpoint {
    fn name(&self) -> &'static str {
        "midpoint"
    }

    fn step<'g>(&self, state: State<'g>, step: &mut Step<'_, 'g>) -> Result<State<'g>> {
        let x = &state.position;
        let middle = plus(x, &scaled(&step.drift(x)?, step.builder.literal(0.5)));
        let drifted = plus(x, &step.drift(&middle)?);
        Ok(State { position: plus(&drifted, &step.diffusion(x)?), ..state })
    }
}

/// Euler's steps, and a count of them beside a draw that nothing else uses.
struct Counting;

impl Scheme for Counting {
    fn name(&self) -> &'static str {
        "counting"
    }

    fn variables(&self, _: &[Extents], _: bool) -> Vec<(&'static str, Vec<Extents>)> {
        vec![("count", vec![Extents::ONE]), ("spare", vec![Extents::ONE; 5])]
    }

    fn step<'g>(&self, mut state: State<'g>, step: &mut Step<'_, 'g>) -> Result<State<'g>> {
        let one = step.builder.literal(1.0);
        state.variables.insert("count", vec![state.variables["count"][0] + one]);
        state.variables.insert("spare", step.builder.step.draw(Law::Gaussian, Purpose::Probe, one, 5));
        Euler.step(state, step)
    }
}

/// Each particle's last values of a variable.
fn run(lab: &Lab, program: &Program, steps: u64) -> impl Fn(&str) -> Vec<f64> + use<> {
    let layout = Layout { limits: vec![Layout::UNLIMITED; program.channels()], histograms: Vec::new() };
    let dimension = program.variables.places(name::POSITION).len();
    let shape = Shape { keep: u64::MAX, ..Shape::new(program, dimension, RecordGrid { steps, stride: steps }, layout) };
    let ensemble = Ensemble { program, table: None, seed: 3, shape: &shape, particles: 0..200, starts: &[] };
    let mut accumulator = Accumulator::<f64>::new(&shape, &ensemble.particles);
    let mut runner = Runner::new(&ensemble, std::slice::from_ref(&lab.device), &Control::default()).unwrap();
    while accumulator.done < ensemble.count() {
        runner.slice(&mut accumulator).unwrap();
    }
    let variables = program.variables.clone();
    let width = shape.lasting;
    move |name| accumulator.kept.chunks(width).flat_map(|state| state[variables.places(name)].to_vec()).collect()
}

fn a_gradient_at_a_computed_point_is_right(lab: &Lab) {
    // The midpoint's two coordinates depend on each other, and are multiples of the position that the simplifier merges.
    let model = Model::parse("dimension = 2\npotential = 'x[0] * x[1] + x[0]^2'\ndiffusion = 0").unwrap();
    let dynamics = Dynamics { scheme: &Midpoint, ..Dynamics::plain(&model.definition, 0.25) };
    let found = run(lab, &dynamics.program(&Start::Point(vec![1.0, 2.0])).unwrap(), 1)(name::POSITION);
    let gradient = |[x, y]: [f64; 2]| [y + 2.0 * x, x];
    let slope = gradient([1.0, 2.0]);
    let slope = gradient([1.0 - slope[0] / 8.0, 2.0 - slope[1] / 8.0]);
    assert_eq!(found[..2], [1.0 - slope[0] / 4.0, 2.0 - slope[1] / 4.0]);

    // A coupling takes whatever scheme it is given: without noise, its two chains are that scheme at two step sizes.
    let model = Model::parse("potential = 'x^2 / 2'\ndiffusion = 0").unwrap();
    let dynamics = Dynamics { scheme: &Midpoint, ..Dynamics::plain(&model.definition, 0.25) };
    let pair = run(lab, &coupling::shared_path(&dynamics, &Start::Point(vec![1.0]), 4).unwrap(), 3);
    let decay = |step: f64, steps| (1.0 - step + step * step / 2.0).powi(steps);
    assert_near(pair(name::POSITION)[0], decay(0.25, 3), 1e-14, "coarse");
    assert_near(pair(name::SECOND_POSITION)[0], decay(0.0625, 12), 1e-14, "fine");
}

fn named_state_is_held_at_an_escape(lab: &Lab) {
    let model = Model::built_in("ornstein-uhlenbeck").unwrap();
    let dynamics = Dynamics { scheme: &Counting, ..Dynamics::plain(&model.definition, 0.1) };
    let program = dynamics.program_with(&Start::Point(vec![0.0]), |chain| {
        chain.stop_when(|x, _| Ok(x[0].constant(0.8).compare(Test::Less, x[0])))
    });
    let last = run(lab, &program.unwrap(), 30);
    assert_eq!(last("count"), last(name::PASSAGE_STEPS));
    assert!((20..180).contains(&last(name::RUNNING).iter().filter(|&&running| running == 0.0).count()));
}

fn a_new_draw_shifts_no_other(lab: &Lab) {
    let model = Model::built_in("ornstein-uhlenbeck").unwrap();
    let [plain, counting] = [&Euler as &dyn Scheme, &Counting].map(|scheme| {
        let dynamics = Dynamics { scheme, ..Dynamics::plain(&model.definition, 0.1) };
        run(lab, &dynamics.program(&Start::Point(vec![0.0])).unwrap(), 11)
    });
    assert_eq!(plain(name::POSITION), counting(name::POSITION));
    let spare = counting("spare");
    assert_near(spare.iter().map(|z| z * z).sum::<f64>() / spare.len() as f64, 1.0, 0.2, "the new draws' variance");
}
