use super::*;
use crate::Config;

/// Those of all shards of a job over pieces with so many events.
fn ranges(events: &[u64], skip: u64, limit: Option<u64>, count: u32) -> Vec<Stretch> {
    let config = Config::parse(&format!("source.type = 'Empty'\ninput.skip = {skip}")).unwrap();
    let input = &config.describe().unwrap().input;
    let file: Arc<Path> = Path::new("").into();
    let piece =
        |&events| Extent { file: file.clone(), events: Some(events), has_own_numbers: true };
    let pieces: Vec<Extent> = events.iter().map(piece).collect();
    let order =
        |it| Order { input, split: Split::Ranges, shard: Some(it), limit, is_endless: false };
    (0..count).map(|index| Stretch::new(&pieces, events, &order((index, count)))).collect()
}

#[test]
fn shards_have_each_event_and_each_piece_of_the_single_job_once() {
    const SIZES: [u64; 4] = [0, 1, 5, 12];
    let layouts = (0..SIZES.len().pow(4)).map(|code| [1, 4, 16, 64].map(|it| SIZES[code / it % 4]));
    let jobs = [(0, None), (3, None), (6, Some(9)), (0, Some(12)), (0, Some(0)), (99, None)];
    for (events, (skip, limit)) in layouts.flat_map(|events| jobs.map(|job| (events, job))) {
        let total: u64 = events.iter().sum();
        let positions = |stretch: &Stretch| {
            assert_eq!(stretch.start, events[..stretch.pieces.start].iter().sum::<u64>());
            let end = stretch.start + events[stretch.pieces.clone()].iter().sum::<u64>();
            let own = (stretch.start..end).filter(|it| stretch.positions.contains(it));
            let own: Vec<u64> = own.collect();
            assert_eq!(stretch.events, Some(own.len() as u64));
            own
        };
        let single = &ranges(&events, skip, limit, 1)[0];
        let end = limit.map_or(total, |limit| total.min(skip + limit));
        assert_eq!(positions(single), Vec::from_iter(skip..end));
        for count in [2, 3, 4, 7, 50] {
            let shards = ranges(&events, skip, limit, count);
            assert_eq!(Vec::from_iter(shards.iter().flat_map(positions)), positions(single));
            let owned = shards.iter().flat_map(|it| it.own_pieces.clone());
            assert!(owned.eq(single.own_pieces.clone()), "{events:?} {skip} {limit:?} {count}");
            let has_enough = single.events >= Some(count.into());
            assert!(!has_enough || shards.iter().all(|it| it.events > Some(0)));
        }
    }
}

#[test]
fn a_range_ends_with_a_piece_unless_that_would_move_it_by_half_a_share() {
    let lengths = |events: &[u64], count| {
        Vec::from_iter(ranges(events, 0, None, count).iter().flat_map(|it| it.events))
    };
    assert_eq!(lengths(&[90, 120, 100, 90], 4), [90, 120, 100, 90]);
    assert_eq!(lengths(&[1000], 4), [250; 4]);
    assert_eq!(lengths(&[10, 990], 2), [500, 500]);
}

#[test]
fn whole_files_are_divided_by_size_and_every_shard_gets_one() {
    let divided = |sizes: &[u64], count| {
        Vec::from_iter((0..count).map(|index| files_of_shard(sizes, index, count)))
    };
    assert_eq!(divided(&[6, 1, 2, 3], 2), [0..1, 1..4]);
    assert_eq!(divided(&[1, 1, 1, 99], 3), [0..2, 2..3, 3..4]);
    assert_eq!(divided(&[0, 0, 0], 2), [0..1, 1..3]);
    assert_eq!(divided(&[5, 1], 3), [0..1, 1..2, 2..2]);
}
