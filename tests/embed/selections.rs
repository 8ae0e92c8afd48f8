//! The bundled selections on the tables of a user's own types.

use beamfence::testing::Harness;

beamfence::table! {
    struct Tracks / DeviceTracks { pt: f32, id: u64, hits: [u32] }
}

beamfence::table! {
    struct Kept / DeviceKept { pt: f32, id: u64 }
}

#[test]
fn single_values_are_passed_on_and_lists_are_left_out_with_a_reason() {
    let mut tracks = Tracks { pt: vec![1.5, 2.5], id: vec![1, u64::MAX], ..Tracks::default() };
    tracks.hits.push([1, 2]);
    tracks.hits.push([3]);
    let select = |condition: &str| {
        let params = format!("src = 'tracks'\nwhere = '{condition}'");
        Harness::new(&crate::registry(), "Select", &params)
            .unwrap()
            .input("tracks", [tracks.clone()])
    };
    let kept = select("pt > 2").agree::<Kept>("").unwrap();
    assert_eq!(kept, [Kept { pt: vec![2.5], id: vec![u64::MAX] }]);

    let error = select("pt > 2").agree::<Tracks>("").unwrap_err().to_string();
    assert!(error.contains("`hits`") && error.contains("list"), "{error}");
    let error = select("hits > 2").agree::<Kept>("").unwrap_err().to_string();
    assert!(error.contains("`hits` has a list in each row"), "{error}");
}
