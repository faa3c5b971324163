use coretally_trace::Operand;

use super::*;
use crate::running::Running;
use crate::sample::{Accesses, Purpose};

const PERIOD_NS: u64 = 1_000_000;
const TICKS: u64 = 2000;

#[derive(Clone, Copy)]
enum Step {
    Asleep,
    Computes,
    Reads(u64),
    Writes(u64),
    /// It computes, in a basic block that also writes there.
    WritesNearby(u64),
}
use Step::*;

/// Judges made-up samples of process 1.
struct Run {
    running: Running,
    judge: Judge,
}

impl Run {
    fn new() -> Self {
        Self {
            running: Running::new(PERIOD_NS),
            judge: Judge::new(PERIOD_NS),
        }
    }

    fn tick(&mut self, tick: u64, thread: u64, step: Step) {
        self.add((tick + 1) * PERIOD_NS + thread * 300_000, thread, step);
    }

    fn add(&mut self, time: u64, thread: u64, step: Step) {
        if matches!(step, Asleep) {
            return self.running.switch_out(thread as u32);
        }
        let mut sample = sample(time, thread, step);
        sample.beside = self.running.sample(time, 1, sample.thread);
        self.judge.add(sample, None);
    }
}

fn sample(time: u64, thread: u64, step: Step) -> Sample {
    let mut sample = Sample::made_up(time, thread as u32, thread as usize, Purpose::Both);
    if let Reads(address) | Writes(address) | WritesNearby(address) = step {
        let operand = Operand {
            size: 8,
            writes: !matches!(step, Reads(_)),
            ..Operand::default()
        };
        let access = Access {
            instruction: 1,
            operand,
            address,
            changed: 0,
        };
        sample.accesses = Some(Box::new(Accesses {
            module: 0,
            registers: Registers::default(),
            list: vec![(access, None)],
            stalled: (!matches!(step, WritesNearby(_))).then_some(0),
            page: None,
        }));
    }
    sample
}

/// The percentages of true and of false sharing, among the ticks of two threads.
fn shares(step: impl Fn(u64, u64) -> Step) -> [u64; 2] {
    let mut run = Run::new();
    for (tick, thread) in (0..TICKS).flat_map(|tick| [(tick, 0), (tick, 1)]) {
        run.tick(tick, thread, step(thread, tick));
    }
    let lines = run.judge.finish().lines;
    let percent =
        |of: fn(&LineTally) -> u64| (lines.values().map(of).sum::<u64>() * 50).div_ceil(TICKS);
    [
        percent(|line| line.true_sharing),
        percent(|line| line.false_sharing),
    ]
}

/// The percentage of false sharing between two threads that are switched in and out. `step` is
/// given a thread and a microsecond. Each thread is sampled after each period of its own CPU time.
fn share_with_switches(step: impl Fn(u64, u64) -> Step) -> u64 {
    let (mut run, mut all) = (Run::new(), 0);
    let (mut is_on, mut left_us) = ([false; 2], [1000; 2]);
    for (us, thread) in (0..TICKS * 1000).flat_map(|us| [(us, 0), (us, 1)]) {
        let (time, step, at) = (us * 1000, step(thread, us), thread as usize);
        let was_on = std::mem::replace(&mut is_on[at], !matches!(step, Asleep));
        match (was_on, is_on[at]) {
            (false, true) => run.running.switch_in(time, 1, thread as u32),
            (true, false) => run.running.switch_out(thread as u32),
            _ => {}
        }
        left_us[at] -= u64::from(is_on[at]);
        if left_us[at] == 0 {
            left_us[at] = 978 + 5 * thread + pick(thread, us, 40);
            run.add(time, thread, step);
            all += 1;
        }
    }
    let lines = run.judge.finish().lines;
    let found: u64 = lines.values().map(|line| line.false_sharing).sum();
    (100 * found).div_ceil(all)
}

/// A number below `end` that looks random.
fn pick(thread: u64, tick: u64, end: u64) -> u64 {
    let mixed = (2 * tick + thread + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 33) % end
}

#[test]
fn the_bytes_tell_true_sharing_from_false() {
    assert_eq!(shares(|thread, _| Writes(8 * thread)), [0, 100]);
    assert_eq!(shares(|_, _| Writes(8)), [100, 0]);
    assert_eq!(shares(|thread, _| Writes(4 * thread)), [100, 0]);
    assert_eq!(
        shares(|thread, _| if thread == 0 { Writes(0) } else { Reads(56) }),
        [0, 100]
    );
    let [is_true, is_false] =
        shares(|thread, tick| Writes([0, 8 + 8 * thread][pick(thread, tick, 2) as usize]));
    assert!((45..=55).contains(&is_true) && (45..=55).contains(&is_false));
}

#[test]
fn padding_and_reading_are_no_contention() {
    assert_eq!(shares(|thread, _| Writes(56 + 8 * thread)), [0, 0]);
    assert_eq!(shares(|thread, _| Reads(8 * thread)), [0, 0]);
}

#[test]
fn threads_that_take_turns_do_not_contend() {
    for turn in [3, 5, 20, 500] {
        for idle in [Asleep, Computes] {
            let step = |thread, tick| {
                if tick / turn % 2 == thread {
                    Writes(8 * thread)
                } else {
                    idle
                }
            };
            assert_eq!(shares(step), [0, 0], "{turn}");
        }
    }
}

#[test]
fn threads_that_wake_each_other_for_short_turns_do_not_contend() {
    // With no overlap they could share a CPU. With one, a thread is slow to go to sleep.
    for (round_us, overlap_us) in [(200, 0), (200, 40), (40, 5), (1500, 100)] {
        let turns = [0..round_us * 3 / 4, round_us * 3 / 4..round_us];
        let share = share_with_switches(|thread, us| {
            let has_turn = |us| turns[thread as usize].contains(&(us % round_us));
            match (has_turn(us), has_turn(us.saturating_sub(overlap_us))) {
                (true, _) => Writes(8 * thread),
                (false, true) => Computes,
                (false, false) => Asleep,
            }
        });
        assert_eq!(share, 0, "{round_us} {overlap_us}");
    }
}

#[test]
fn threads_that_spin_between_short_turns_do_not_contend() {
    for turn_us in [530, 770, 1_130, 2_300] {
        let share = share_with_switches(|thread, us| match us / turn_us % 2 == thread {
            true => Writes(8 * thread),
            false => Computes,
        });
        assert_eq!(share, 0, "{turn_us}");
    }
}

#[test]
fn threads_that_often_sleep_contend_while_both_are_awake() {
    let share = share_with_switches(|thread, us| {
        let round_us = [410, 530][thread as usize];
        match us % round_us < round_us / 2 {
            true => Writes(8 * thread),
            false => Asleep,
        }
    });
    assert!((45..=55).contains(&share), "{share}");
}

#[test]
fn a_block_that_another_thread_reuses_is_not_contended() {
    // Each block is used by one thread for ten periods, and then by the other.
    assert_eq!(
        shares(|thread, tick| Writes(64 * (tick / 10 + thread) + 8 * thread)),
        [0, 0]
    );
}

#[test]
fn sharing_is_found_when_most_time_is_elsewhere_or_it_is_spread_over_lines() {
    let rare = shares(|thread, tick| {
        if pick(thread, tick, 10) == 0 {
            Writes(8 * thread)
        } else {
            Computes
        }
    });
    assert!(matches!(rare, [0, 9..=11]), "{rare:?}");
    let spread = shares(|thread, tick| Writes(64 * pick(thread, tick, 32) + 8 * thread));
    assert!(matches!(spread, [0, 75..=100]), "{spread:?}");
}

#[test]
fn a_writer_that_never_stalls_is_seen_but_not_charged() {
    assert_eq!(
        shares(|thread, _| if thread == 0 {
            WritesNearby(0)
        } else {
            Reads(8)
        }),
        [0, 50]
    );
}

#[test]
fn what_is_remembered_does_not_grow_with_the_samples() {
    let mut run = Run::new();
    for tick in 0..20_000 {
        run.tick(tick, 0, Writes(64 * (tick + 1)));
        run.tick(tick, 1, Writes(0));
        let uses: usize = run.judge.recent.values().map(VecDeque::len).sum();
        assert!(uses + run.judge.waiting.len() < 10 * WINDOW_PERIODS as usize);
    }
    assert!(run.judge.lines.is_empty());
}

#[test]
fn the_data_beside_a_shared_lock_is_not_false_sharing() {
    // The two threads are seen at the data together only briefly.
    let is_seen = |thread, tick| [0..1000, 950..TICKS][thread as usize].contains(&tick);
    let at_data = |thread, tick| is_seen(thread, tick) && pick(thread, tick, 3) == 0;
    let step = |thread, tick| Writes(8 * u64::from(at_data(thread, tick)));
    assert_eq!(shares(step), [100, 0]);
}

#[test]
fn a_rare_look_at_the_neighbours_counter_leaves_the_sharing_false() {
    let step = |thread, tick| match pick(thread, tick, 20) {
        0 => Reads(8 - 8 * thread),
        _ => Writes(8 * thread),
    };
    assert_eq!(shares(step), [0, 100]);
}

#[test]
fn conflicts_that_are_too_few_to_judge_are_counted() {
    let mut run = Run::new();
    for (tick, thread) in (0..200).flat_map(|tick| [(tick, 0), (tick, 1)]) {
        let step = match tick % 20 == 10 * thread {
            true => Writes(8 * thread),
            false => Computes,
        };
        run.tick(tick, thread, step);
    }
    let verdicts = run.judge.finish();
    assert!(verdicts.lines.is_empty() && verdicts.undecided >= 18);
}
