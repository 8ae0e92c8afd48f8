use super::*;

/// The entry of a kernel `k` with these parameters and this body, or the reason for its refusal.
fn outcome(before: &str, params: &str, body: &str) -> Result<String, String> {
    let ptx = format!("{before}\n.visible .entry k({params}) {{ {body} }}");
    let added = entries(&Module::parse(&ptx));
    let module = Module::parse(&added);
    let note = module.bytes_of("k_bf_note").unwrap();
    assert_eq!(note[..4], [params.matches(".param").count() as u8, 0, 0, 0]);
    let refusal = String::from_utf8(note[4..].to_vec()).unwrap().replace('\0', "");
    let refusal = Some(refusal).filter(|text| !text.is_empty());
    assert_ne!(module.functions.contains_key("k_bf_replay"), refusal.is_some(), "{added}");
    refusal.map_or(Ok(added.split_whitespace().collect::<Vec<_>>().join(" ")), Err)
}

#[test]
fn parameters_lie_in_the_row_as_in_a_struct() {
    let params = ".param .u8 a, .param .u64 .ptr .align 1 b, .param .align 2 .b8 c[3], \
        .param .f32 d, .param .align 16 .b8 e[16], .param .u16 f";
    let entry = outcome("", params, "ld.param::entry.u8 %r, [c+2];").unwrap();
    for (index, offset) in [16, 24, 32, 36, 48, 64].into_iter().enumerate() {
        assert!(entry.contains(&format!("%bf_param{index}, %bf_row, {offset};")), "{entry}");
    }
    assert!(entry.contains("ld.global.nc.u8 %r, [%bf_param2+2];"), "{entry}");
}

#[test]
fn only_functions_that_come_to_read_the_grid_are_copied() {
    let functions = ".func inner() { mov.u32 %r, %nctaid.z; } .func other { ret; }\n\
        .func (.param .b32 r) outer(.param .b32 p) { call inner; call other; }";
    let entry = outcome(functions, "", "@!%p call.uni (x), outer, (y);").unwrap();
    for wanted in [
        "@!%p call.uni (x), outer_bf_row, (%bf_row, y);",
        "outer_bf_row(.reg .b64 %bf_row, .param .b32 p)",
        "call inner_bf_row, (%bf_row); call other;",
        "mov.u32 %r, %bf_nctaid_z;",
    ] {
        assert!(entry.contains(wanted), "no `{wanted}` in {entry}");
    }
}

#[test]
fn a_surplus_block_leaves_before_anything_but_loads_of_parameters() {
    let entry = outcome("", ".param .u64 p", "ld.param.u64 %a, [p]; ld.u32 %b, [%a];").unwrap();
    let (before, after) = entry.split_once("@%bf_p ret;").unwrap();
    assert!(before.contains("%a, [%bf_param0]") && after.contains("%b, [%a]"), "{entry}");
}

#[test]
fn the_entry_has_its_own_shared_variables_unless_others_use_them() {
    let module = ".visible .shared .b8 bar[4]; .shared .b8 both[4]; .extern .shared .b8 dynamic[];\n\
        .func f() { mov.u32 %r, both; }";
    let body = "mov.u32 %r, bar; bar.sync 0; mov.u32 %r, both; mov.u32 %r, dynamic; call f;";
    let entry = outcome(module, "", body).unwrap();
    assert!(entry.contains("{ .shared .b8 bar_bf[4]; .reg"), "{entry}");
    for kept in ["%r, bar_bf;", "bar.sync 0;", "%r, both;", "%r, dynamic;"] {
        assert!(entry.contains(kept), "no `{kept}` in {entry}");
    }
}

#[test]
fn what_is_not_understood_gets_a_reason_and_no_entry() {
    let module = ".extern .func elsewhere(); .extern .func cudaLaunchDevice();\n\
        .func loads(.reg .b64 %at) { ld.param.u32 %r, [%at]; }\n\
        .func asks() { mov.u32 %r, %clusterid.x; }";
    for (body, why) in [
        ("mov.v4.u32 {a, b, c, d}, %ctaid;", "`%ctaid`"),
        ("mov.u32 a, %nctaid.w;", "`%nctaid.w`"),
        ("mov.u16 a, %ctaid.x;", "`mov.u16 a, %ctaid.x`"),
        ("call asks;", "`%clusterid.x`"),
        ("call elsewhere;", "`elsewhere`, which is compiled in another file"),
        ("call cudaLaunchDevice;", "CUDA runtime"),
        ("t: .calltargets asks; call a, t;", "function pointers"),
        ("call loads, (%rd);", "`ld.param.u32 %r, [%at]`"),
        ("ld .param .u32 a, [%rd];", "cannot rewrite"),
        ("ld.param.u32 a, [p[1]];", "cannot rewrite"),
        ("st.param.u32 [p], a;", "cannot rewrite"),
        ("mov.u32 a, p;", "cannot rewrite"),
        ("mov.u64 a, p+4;", "cannot rewrite"),
        ("isspacep.param a, b;", "cannot rewrite"),
        (".param .b32 own; mov.u64 %rd, own;", "cannot rewrite"),
        (".reg .b32 p;", "cannot rewrite"),
        (".reg .b32 %bf_row;", "cannot rewrite"),
        (".global.u32 count;", "keeps state"),
    ] {
        let found = outcome(module, ".param .u64 p", body);
        assert!(found.as_ref().is_err_and(|said| said.contains(why)), "{body}: {found:?}");
    }
    for params in [".param .texref t", ".param .u64 .ptr .shared .align 4 p", ".param .b8 p[2][2]"]
    {
        assert!(outcome("", params, "").unwrap_err().contains(params));
    }
}

#[test]
fn a_kernel_passes_on_its_bounds_and_nothing_unknown() {
    let added = |directives| {
        let ptx = format!(".weak .entry k() {directives} {{ ret; }}");
        entries(&Module::parse(&ptx))
    };
    let bounded = added(".maxntid 64, 1, 1 .minnctapersm 2");
    assert!(bounded.contains(".weak .entry k_bf_replay(") && bounded.contains(".minnctapersm 2"));
    for directives in [".explicitcluster", ".invented 3"] {
        let added = added(directives);
        assert!(
            added.contains(".weak .global .align 1 .b8 k_bf_note[") && !added.contains(".entry")
        );
    }
}
