//! What a branch's entries hold, from its leaves or from the member of a class that it stands for.
//! An error here is the reason why the branch is left out.

use super::buffer::Id;
use super::encoding::{Encoding, brackets};
use super::layout::{Header, Layout, Size};
use super::objects::{Object, Objects};
use super::streamers::{Class, Member, Streamers, code};
use crate::error::{Error, Result, bail, ensure, quoted};
use crate::{Kind, Shape};

/// Values of a TBranchElement's `fType`.
pub(super) mod role {
    pub const BASE_CLASS: i64 = 1;
    /// The lengths of a split TClonesArray or container.
    pub const LENGTHS: [i64; 2] = [3, 4];
    /// One member of all the items of those.
    pub const ITEMS_MEMBER: [i64; 2] = [31, 41];
}

/// One column of a branch.
pub(super) struct Leaf {
    pub id: Option<Id>,
    /// Only in a leaf list.
    pub name: Option<String>,
    pub layout: Layout,
    /// The leaf that has the lengths of the branch's lists.
    pub counter: Option<Id>,
}

fn unsupported(type_name: &str) -> Error {
    Error::new(format_args!("{} is not supported", quoted(type_name)))
}

pub(super) fn leaves(
    branch: &Object,
    objects: &Objects,
    streamers: &Streamers,
) -> Result<Vec<Leaf>> {
    match branch.class {
        "TBranch" => leaf_list(branch, objects),
        "TBranchElement" => {
            let layout = element(branch, streamers)?;
            let id = first_leaf(branch)?;
            let counter = id
                .map(|id| objects.get(id))
                .transpose()?
                .and_then(|leaf| leaf.pointer("fLeafCount"));
            Ok(vec![Leaf { id, name: None, counter: counter.filter(|_| layout.varies()), layout }])
        }
        "TBranchObject" => Err(unsupported(&branch.text("fClassName"))),
        other => Err(unsupported(other)),
    }
}

fn first_leaf(branch: &Object) -> Result<Option<Id>> {
    Ok(branch.pointers("fLeaves")?.first().copied().flatten())
}

/// What the branch of a split collection holds itself.
pub(super) fn lengths(branch: &Object) -> Result<Leaf> {
    let layout = Layout::new(Encoding::Plain(Kind::I32), Shape::default(), Header::None)?;
    Ok(Leaf { id: first_leaf(branch)?, name: None, layout, counter: None })
}

fn leaf_list(branch: &Object, objects: &Objects) -> Result<Vec<Leaf>> {
    let ids = branch.pointers("fLeaves")?;
    let mut leaves = Vec::with_capacity(ids.len());
    let (mut entry, mut shared_counter) = (Size::default(), None);
    for &id in ids.iter().flatten() {
        let leaf = objects.get(id)?;
        ensure!(leaf.class != "TLeafC", "text is not supported");
        let title = leaf.text("fTitle");
        let encoding = Encoding::of_leaf(leaf.class, leaf.integer("fIsUnsigned")? != 0, &title);
        let encoding = encoding.ok_or_else(|| unsupported(&format!("{} {title}", leaf.class)))?;
        let counter = leaf.pointer("fLeafCount");
        if let Some(counter) = counter {
            ensure!(
                *shared_counter.get_or_insert(counter) == counter,
                "a leaf list with several counters is not supported"
            );
        }
        let shape = Shape {
            is_list: counter.is_some(),
            dimensions: dimensions(&title, leaf.count("fLen")? as usize),
        };
        let mut layout = Layout::new(encoding, shape, Header::None)?;
        layout.before = entry;
        entry = entry + layout.own;
        let name = (ids.len() > 1).then(|| leaf.text("fName").into_owned());
        leaves.push(Leaf { id: Some(id), name, layout, counter });
    }
    ensure!(!leaves.is_empty(), "it has no leaves");
    for leaf in &mut leaves {
        leaf.layout.entry = entry;
        leaf.counter = shared_counter;
    }
    Ok(leaves)
}

/// The fixed sizes in a title such as `x[n][3][4]`. ROOT itself goes by `length`, their product.
fn dimensions(title: &str, length: usize) -> Vec<usize> {
    let sizes: Vec<usize> = brackets(title).filter_map(|size| size.parse().ok()).collect();
    match sizes.iter().fold(1_usize, |product, &size| product.saturating_mul(size)) {
        product if product == length => sizes,
        _ if length == 1 => Vec::new(),
        _ => vec![length],
    }
}

fn element(branch: &Object, streamers: &Streamers) -> Result<Layout> {
    let class = branch.text("fClassName");
    let list = |encoding, header| {
        Layout::new(encoding, Shape { is_list: true, dimensions: Vec::new() }, header)
    };
    let role = branch.integer("fType")?;
    if branch.integer("fID")? < 0 {
        let encoding = item_type(&class).and_then(Encoding::of_name).filter(|_| role == 0);
        return list(encoding.ok_or_else(|| unsupported(&class))?, Header::Container);
    }

    let member = member(branch, streamers.versions(&class))?;
    let type_name = if member.type_name == "BASE" { &member.name } else { &member.type_name };
    let is_in_list = role::ITEMS_MEMBER.contains(&role);
    ensure!(is_in_list || role == 0, "{}", unsupported(type_name));
    let number = |code| Encoding::of_member(code, member).ok_or_else(|| unsupported(type_name));
    let (encoding, header) = match member.code {
        1..code::COUNTED => {
            let shape = Shape { is_list: is_in_list, dimensions: member.dimensions.clone() };
            return Layout::new(number(member.code % code::ARRAY)?, shape, Header::None);
        }
        code::COUNTED..code::OBJECT => (number(member.code - code::COUNTED)?, Header::Pointer),
        _ => {
            // An enum is known only by its code.
            let by_code = || Encoding::of_code(member.item_code?, "");
            let encoding =
                item_type(type_name).and_then(|item| Encoding::of_name(item).or_else(by_code));
            (encoding.ok_or_else(|| unsupported(type_name))?, Header::Container)
        }
    };
    ensure!(!is_in_list, "a list of {} is not supported", quoted(type_name));
    ensure!(member.dimensions.is_empty(), "an array of {} is not supported", quoted(type_name));
    list(encoding, header)
}

/// The member that a branch stands for, in the version of its class that wrote the branch.
fn member<'s>(branch: &Object, versions: &'s [Class]) -> Result<&'s Member> {
    let (checksum, version) = (branch.optional("fCheckSum"), branch.integer("fClassVersion")?);
    let by_checksum =
        versions.iter().find(|class| Some(class.checksum) == checksum.map(|sum| sum as u32));
    let class =
        by_checksum.or_else(|| versions.iter().find(|class| i64::from(class.version) == version));
    let name = branch.text("fName");
    let is_named = |member: &&Member| {
        let before = without_dimensions(&name).strip_suffix(&member.name);
        before.is_some_and(|before| before.is_empty() || before.ends_with(['.', '_']))
    };
    let members = class.map_or(&[][..], |class| &class.members);
    let by_number = members.get(branch.count("fID")? as usize);
    // The number is off if the writer's class had members that are not stored, and the name if the
    // branch was renamed.
    let found = by_number
        .filter(is_named)
        .or_else(|| members.iter().filter(is_named).max_by_key(|member| member.name.len()))
        .or(by_number);
    let Some(member) = found else {
        bail!("the file does not describe this member of {}", quoted(&branch.text("fClassName")));
    };
    let stored = branch.integer("fStreamerType")?;
    let is_number = |code| (1..i64::from(code::OBJECT)).contains(&code);
    ensure!(
        stored == member.code.into() || !(is_number(stored) || is_number(member.code.into())),
        "the branch and its class disagree on whether it is {}",
        quoted(&member.type_name)
    );
    Ok(member)
}

/// `x` for `x[3][4]`.
pub(super) fn without_dimensions(mut name: &str) -> &str {
    while let Some((before, size)) = name.strip_suffix(']').and_then(|rest| rest.rsplit_once('[')) {
        if before.is_empty()
            || !size.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
        {
            break;
        }
        name = before;
    }
    name
}

/// `float` for `vector<float>`, and likewise for the containers that are stored in the same way.
fn item_type(container: &str) -> Option<&str> {
    const SEQUENCES: [&str; 9] = [
        "vector",
        "RVec",
        "list",
        "forward_list",
        "deque",
        "set",
        "multiset",
        "unordered_set",
        "unordered_multiset",
    ];
    let (template, arguments) = container.strip_suffix('>')?.split_once('<')?;
    let template = ["std::", "ROOT::VecOps::", "ROOT::"]
        .iter()
        .find_map(|space| template.strip_prefix(space))
        .unwrap_or(template);
    if template == "bitset" {
        return Some("bool");
    }
    SEQUENCES
        .contains(&template)
        .then(|| arguments.split_once(',').map_or(arguments, |(item, _)| item).trim())
}
