//! The conversions that lead from a product to the form in which a module wants it.

use std::any::TypeId;
use std::collections::HashSet;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::module::Want;
use crate::product::table::{DeviceConversion, DynTable, HostConversion, PartialDownload, Schema};
use crate::product::{Conversion, ProductType, Tag};

/// Each conversion with its result.
pub(super) type Route = Vec<(Conversion, ProductType)>;

/// Which host tables may be converted by column name.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ByName {
    Dynamic,
    Any,
}

/// The copies that the types declare themselves go before conversions by name, since they are the
/// user's code and may do more. Among conversions by name, one that stays on the device goes first.
pub(super) fn find(from: &ProductType, want: &Want, tag: &Tag) -> Result<Route> {
    if let Want::Typed(to) = want
        && from.foreign != to.foreign
    {
        return Err(mismatch(from, want, tag));
    }
    let on_device = || match want {
        Want::Typed(to) => device_route(from, to, tag),
        _ => Ok(None),
    };
    if let Some(route) = direct_route(from, want, tag, ByName::Dynamic)? {
        return Ok(route);
    }
    if from.is_dynamic()
        && let Some(route) = on_device()?
    {
        return Ok(route);
    }
    if let Some(route) = download_route(from, want, tag, ByName::Dynamic)? {
        return Ok(route);
    }
    if let Some(route) = on_device()? {
        return Ok(route);
    }
    if let Some(route) = direct_route(from, want, tag, ByName::Any)? {
        return Ok(route);
    }
    if let Some(route) = download_route(from, want, tag, ByName::Any)? {
        return Ok(route);
    }
    Err(mismatch(from, want, tag))
}

fn mismatch(from: &ProductType, want: &Want, tag: &Tag) -> Error {
    let wanted = match want {
        Want::Typed(kind) if from.foreign.is_some() && kind.name() == from.name() => {
            return Error::new(format_args!(
                "it consumes `{tag}` as a `{}`, but that product has another type of the same name; \
                 build both modules with one definition, outside any unnamed namespace",
                kind.name()
            ));
        }
        Want::Typed(kind) => format!("a `{}`", kind.name()),
        Want::DeviceTable(_) => "a table with a device form".to_owned(),
        Want::Table(_) | Want::Any => "a table".to_owned(),
    };
    Error::new(format_args!(
        "it consumes `{tag}` as {wanted}, but that product is a `{}`",
        from.name()
    ))
}

/// A table whose columns come from the configuration has the same ones in its other form.
fn keeping_columns(mut kind: ProductType, from: &ProductType) -> ProductType {
    if kind.schema.as_ref().is_some_and(Schema::is_empty) {
        kind.schema.clone_from(&from.schema);
    }
    kind
}

fn download_route(
    from: &ProductType,
    want: &Want,
    tag: &Tag,
    by_name: ByName,
) -> Result<Option<Route>> {
    let Some((host, download)) = from.download.clone() else { return Ok(None) };
    let host = keeping_columns(host(), from);
    let rest = direct_route(&host, want, tag, by_name)?;
    Ok(rest.map(|rest| [(download, host)].into_iter().chain(rest).collect()))
}

/// A route that needs no download.
fn direct_route(
    from: &ProductType,
    want: &Want,
    tag: &Tag,
    by_name: ByName,
) -> Result<Option<Route>> {
    let to = match want {
        Want::Any => return Ok(Some(Vec::new())),
        Want::Table(_) => return Ok(from.as_table.map(|_| Vec::new())),
        Want::DeviceTable(_) if from.as_device_table.is_some() => return Ok(Some(Vec::new())),
        Want::DeviceTable(_) => match from.device_form {
            Some(device_form) => device_form(),
            None => return Ok(None),
        },
        Want::Typed(to) => (**to).clone(),
    };
    if let Some(route) = host_route(from, &to, tag, by_name)? {
        return Ok(Some(route));
    }
    for (host, upload) in &to.uploads {
        if let Some(mut route) = host_route(from, &host(), tag, by_name)? {
            route.push((upload.clone(), keeping_columns(to.clone(), from)));
            return Ok(Some(route));
        }
    }
    Ok(None)
}

/// A route that needs no copy in either direction.
fn host_route(
    from: &ProductType,
    to: &ProductType,
    tag: &Tag,
    by_name: ByName,
) -> Result<Option<Route>> {
    if from.id == to.id {
        return Ok(Some(Vec::new()));
    }
    let is_allowed = by_name == ByName::Any || from.id == TypeId::of::<DynTable>();
    let Some(conversion) = HostConversion::new(from, to).filter(|_| is_allowed) else {
        return Ok(None);
    };
    check_columns(from, to, tag)?;
    Ok(Some(vec![(Conversion::Columns(Arc::new(conversion)), keeping_columns(to.clone(), from))]))
}

/// A route between two device tables.
fn device_route(from: &ProductType, to: &ProductType, tag: &Tag) -> Result<Option<Route>> {
    let to = keeping_columns(to.clone(), from);
    let (Some(conversion), Some((host, _))) = (DeviceConversion::new(from, &to), &to.download)
    else {
        return Ok(None);
    };
    check_columns(from, &host(), tag)?;
    Ok(Some(vec![(Conversion::DeviceColumns(Arc::new(conversion)), to)]))
}

fn check_columns(from: &ProductType, to: &ProductType, tag: &Tag) -> Result {
    HostConversion::try_out(from, to)
        .map_err(|error| error.context(format_args!("`{tag}` cannot be read as a `{}`", to.name())))
}

/// Takes all the routes that start at one product, each with what is wanted at its end. If they all
/// go by column name on the host, their one download brings no other columns than they need.
pub(super) fn narrow_download(from: &ProductType, mut routes: Vec<(&mut Route, &Want)>) {
    routes.retain(|(route, _)| matches!(route.first(), Some((Conversion::Download(_), _))));
    let mut names = HashSet::new();
    for (route, want) in &routes {
        let columns = match (want, route.get(1)) {
            (Want::Table(picked), _) => picked.as_ref(),
            (_, Some((Conversion::Columns(_), to))) if to.needs_only_own_columns => {
                to.schema.as_ref()
            }
            _ => None,
        };
        let Some(columns) = columns else { return };
        names.extend(columns.iter().map(|(name, _)| name));
    }
    let Some((_, host)) = routes.first().map(|(route, _)| &route[0]) else { return };
    let Some((download, partial)) = PartialDownload::new(from, host, |name| names.contains(name))
    else {
        return;
    };
    let download = Conversion::DownloadColumns(Arc::new(download));
    for (route, _) in routes {
        route[0] = (download.clone(), partial.clone());
        if let Some((conversion, to)) = route.get_mut(1) {
            let by_name = HostConversion::new(&partial, to).expect("it was one before");
            *conversion = Conversion::Columns(Arc::new(by_name));
        }
    }
}

/// A condition's forms are each made from its value, so a route of two steps becomes one.
pub(super) fn in_one_step(route: Route) -> Route {
    match &route[..] {
        [(Conversion::Columns(columns), _), (Conversion::Upload(upload), to)] => {
            vec![(Conversion::ColumnsAndUpload(columns.clone(), *upload), to.clone())]
        }
        _ => route,
    }
}
