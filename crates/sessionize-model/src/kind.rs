//! What a url asks for. The lists here are the whole rule; `docs/tables.md` gives its outline.

use access_log::Served;

use crate::vocabulary::vocabulary;

vocabulary! {
    /// What a hit asks for.
    #[non_exhaustive]
    pub enum Kind {
        /// Something that a person reads.
        Page = "page",
        /// A part of a page, a stream, or a file that programs read, such as `robots.txt`.
        Asset = "asset",
        /// A document, an archive or a program.
        Download = "download",
        /// An RSS, Atom or JSON feed.
        Feed = "feed",
        /// A call by a script or an app, or a beacon.
        Api = "api",
        /// A page that a browser fetches in case it is wanted.
        Prefetch = "prefetch",
        /// A path that scanners try.
        Probe = "probe",
    }
}

/// A [`Kind`], in the finer steps that a verdict needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Target {
    #[default]
    Page,
    /// A style sheet, script or font. Other sites seldom embed these, unlike images.
    Style,
    Image,
    /// A browser asks a site for its icon even if all its other assets are served elsewhere.
    Icon,
    OtherAsset,
    Download,
    Feed,
    Api,
    Prefetch,
    /// A door that scanners try, and that a site's administrator uses too.
    Login,
    /// A secret or a known hole, which only a scanner asks for.
    Probe,
}

impl Target {
    #[inline]
    pub(crate) fn kind(self) -> Kind {
        match self {
            Self::Page => Kind::Page,
            Self::Style | Self::Image | Self::Icon | Self::OtherAsset => Kind::Asset,
            Self::Download => Kind::Download,
            Self::Feed => Kind::Feed,
            Self::Api => Kind::Api,
            Self::Prefetch => Kind::Prefetch,
            Self::Login | Self::Probe => Kind::Probe,
        }
    }

    /// What a normal path in lower case asks for.
    pub(crate) fn of_path(path: &[u8]) -> Self {
        let (folders, name) = split_name(path);
        Self::of_name(Folders::of(folders), name, path.ends_with(b"/"))
    }

    /// What the last segment asks for, below `folders`.
    #[inline]
    pub(crate) fn of_name(folders: Folders, name: &[u8], is_listing: bool) -> Self {
        let Folders { by_folder, is_prose, parent } = folders;
        if by_folder == Some(Self::Probe) || is_secret(name) || is_hole(parent, name) {
            return Self::Probe;
        }
        if let Some(target) = of_whole_name(name, parent == Parent::Root).filter(|_| !is_prose) {
            return target;
        }
        let dot = name.iter().rposition(|byte| *byte == b'.').filter(|_| !is_listing);
        let ending = dot.map_or(&b""[..], |dot| &name[dot + 1..]);
        match (of_ending(ending), by_folder.filter(|_| !is_prose)) {
            _ if is_feed(name) => Self::Feed,
            (Some(Self::Image), _) if name.starts_with(b"favicon") => Self::Icon,
            (Some(Self::Image), _) if name.starts_with(b"apple-touch-icon") => Self::Icon,
            (Some(Self::Page), Some(Self::Api)) if ending.ends_with(b"html") => Self::Page,
            (Some(Self::Page), Some(folder @ (Self::Api | Self::Login))) => folder,
            (_, Some(folder @ (Self::Api | Self::Feed))) if matches!(ending, b"json" | b"xml") => {
                folder
            }
            (Some(target), _) => target,
            (None, Some(Self::Image | Self::OtherAsset)) if is_listing => Self::Page,
            (None, folder) => folder.unwrap_or(Self::Page),
        }
    }

    /// What a query makes of a page.
    #[inline]
    pub(crate) fn of_query(query: &[u8]) -> Self {
        query.split(|byte| *byte == b'&').find_map(Self::of_parameter).unwrap_or(Self::Page)
    }

    /// What a `name=value` pair makes of a page, if anything. Its name alone then does the same.
    #[inline]
    pub(crate) fn of_parameter(pair: &[u8]) -> Option<Self> {
        let (name, value) = pair.split_at(pair.iter().take_while(|byte| **byte != b'=').count());
        let is_syndicated = || {
            value.is_empty()
                || [&b"=rss"[..], b"=atom", b"=rdf"].iter().any(|v| value.starts_with(v))
        };
        match name {
            b"_rsc" => Some(Self::Prefetch),
            b"rest_route" | b"wc-ajax" | b"_data" => Some(Self::Api),
            b"feed" | b"flav" if is_syndicated() => Some(Self::Feed),
            b"author" if value.iter().skip(1).all(u8::is_ascii_digit) => Some(Self::Login),
            b"XDEBUG_SESSION_START" => Some(Self::Probe),
            _ => None,
        }
    }

    /// What the headers make of a hit whose url says `self`. A probe stays one, whatever it gets.
    pub(crate) fn as_served(self, served: Served) -> Self {
        match (served, self) {
            (_, Self::Probe | Self::Login) => self,
            (Served::Prefetch, _) => Self::Prefetch,
            (Served::Navigation, Self::Download | Self::Feed) => self,
            (Served::Document | Served::Navigation, _) => Self::Page,
            (Served::Resource, Self::Style | Self::Icon) => self,
            (Served::Resource, _) => Self::Image,
            (Served::Media, _) => Self::OtherAsset,
            (Served::Download, _) => Self::Download,
            (Served::Feed, _) => Self::Feed,
            (Served::Data, Self::Page) => Self::Api,
            _ => self,
        }
    }
}

/// A path's folders and its last segment, without the slashes that end it.
#[inline]
pub(crate) fn split_name(path: &[u8]) -> (&[u8], &[u8]) {
    let end = path.iter().rposition(|byte| *byte != b'/').map_or(0, |last| last + 1);
    path[..end].split_at(memchr::memrchr(b'/', &path[..end]).map_or(0, |slash| slash + 1))
}

/// What a path's folders say. Many paths share theirs.
#[derive(Clone, Copy, Default)]
pub(crate) struct Folders {
    by_folder: Option<Target>,
    is_prose: bool,
    parent: Parent,
}

/// The last folder, as far as it matters.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Parent {
    #[default]
    Root,
    Etc,
    Actuator,
    CgiBin,
    Other,
}

impl Folders {
    /// They are normal, and in lower case.
    pub(crate) fn of(folders: &[u8]) -> Self {
        let mut all = Self::default();
        for folder in folders.split(|byte| *byte == b'/').filter(|folder| !folder.is_empty()) {
            if is_secret(folder) {
                return Self { by_folder: Some(Target::Probe), ..all };
            }
            all.is_prose |= holds_prose(folder);
            all.by_folder = all.by_folder.or_else(|| of_folder(folder, all.parent == Parent::Root));
            all.parent = match folder {
                b"etc" => Parent::Etc,
                b"actuator" => Parent::Actuator,
                b"cgi-bin" => Parent::CgiBin,
                _ => Parent::Other,
            };
        }
        all
    }
}

fn of_ending(ending: &[u8]) -> Option<Target> {
    Some(match ending {
        b"html" | b"htm" | b"xhtml" | b"shtml" | b"php" | b"asp" | b"aspx" | b"jsp" | b"cfm"
        | b"cgi" => Target::Page,
        b"css" | b"js" | b"mjs" | b"woff" | b"woff2" | b"ttf" | b"otf" | b"eot" => Target::Style,
        b"png" | b"jpg" | b"jpeg" | b"gif" | b"svg" | b"svgz" | b"webp" | b"avif" | b"bmp"
        | b"jxl" | b"jfif" | b"heic" | b"apng" | b"cur" => Target::Image,
        b"ico" => Target::Icon,
        b"map" | b"txt" | b"xml" | b"xsl" | b"json" | b"webmanifest" | b"wasm" | b"swf"
        | b"mp4" | b"webm" | b"mov" | b"m4v" | b"ogv" | b"mp3" | b"m4a" | b"aac" | b"ogg"
        | b"oga" | b"opus" | b"wav" | b"flac" | b"m3u8" | b"ts" | b"m4s" | b"mpd" | b"vtt"
        | b"glb" | b"gltf" | b"pbf" | b"mvt" | b"axd" => Target::OtherAsset,
        b"pdf" | b"doc" | b"docx" | b"xls" | b"xlsx" | b"ppt" | b"pptx" | b"odt" | b"ods"
        | b"odp" | b"rtf" | b"ps" | b"eps" | b"epub" | b"mobi" | b"csv" | b"tsv" | b"parquet"
        | b"ics" | b"vcf" | b"zip" | b"tar" | b"gz" | b"tgz" | b"bz2" | b"xz" | b"zst" | b"7z"
        | b"rar" | b"deb" | b"rpm" | b"dmg" | b"pkg" | b"exe" | b"msi" | b"apk" | b"appimage"
        | b"iso" | b"bin" | b"jar" | b"whl" | b"gem" | b"xpi" | b"torrent" | b"sig" | b"asc"
        | b"sha256" | b"patch" | b"diff" | b"tif" | b"tiff" | b"mkv" | b"avi" => Target::Download,
        b"rss" | b"atom" | b"rdf" => Target::Feed,
        _ => return None,
    })
}

fn of_folder(folder: &[u8], is_first: bool) -> Option<Target> {
    Some(match folder {
        b"image" | b"images" | b"img" | b"thumbs" | b"thumbnails" | b"avatars"
        | b"active_storage" => Target::Image,
        b"static" | b"_static" | b"_next" | b"_nuxt" | b"_astro" | b".well-known" => {
            Target::OtherAsset
        }
        b"assets" | b"fonts" | b"css" | b"js" if is_first => Target::OtherAsset,
        b"api" | b"_api" | b"graphql" | b"wp-json" | b"ajax" | b"rpc" | b"trpc" | b"socket.io"
        | b"sockjs" | b"cdn-cgi" | b"actuator" => Target::Api,
        b"rest" | [b'v', b'1'..=b'9'] if is_first => Target::Api,
        b"feeds" if is_first => Target::Feed,
        b"phpmyadmin" | b"pma" | b"administrator" if is_first => Target::Login,
        _ => return None,
    })
}

/// Below such a folder, `api` or `images` is a topic.
fn holds_prose(folder: &[u8]) -> bool {
    matches!(
        folder,
        b"doc"
            | b"docs"
            | b"documentation"
            | b"guide"
            | b"guides"
            | b"manual"
            | b"wiki"
            | b"blog"
            | b"tag"
            | b"tags"
            | b"category"
            | b"topics"
            | b"learn"
            | b"tutorials"
            | b"help"
    )
}

/// What the last segment says, whatever its ending.
fn of_whole_name(name: &[u8], is_first: bool) -> Option<Target> {
    Some(match name {
        b"wp-login.php" | b"xmlrpc.php" | b"adminer.php" => Target::Login,
        b"phpmyadmin" | b"pma" | b"administrator" if is_first => Target::Login,
        b"graphql" | b"wp-json" | b"socket.io" | b"admin-ajax.php" | b"wp-cron.php"
        | b"api.php" | b"ajax.php" | b"matomo.php" | b"piwik.php" | b"beacon" | b"collect"
        | b"healthz" | b"readyz" | b"livez" | b"healthcheck" | b"suggest" | b"autocomplete"
        | b"typeahead" => Target::Api,
        _ => return None,
    })
}

/// Whether a path's last segment is a usual one of health checks and metrics.
pub(crate) fn is_polled(name: &[u8]) -> bool {
    matches!(
        name.strip_prefix(b"_").unwrap_or(name),
        b"health"
            | b"healthz"
            | b"healthy"
            | b"healthcheck"
            | b"heartbeat"
            | b"ping"
            | b"up"
            | b"ready"
            | b"readyz"
            | b"readiness"
            | b"live"
            | b"livez"
            | b"liveness"
            | b"alive"
            | b"status"
            | b"server-status"
            | b"nginx_status"
            | b"metrics"
            | b"prometheus"
    )
}

fn is_feed(name: &[u8]) -> bool {
    let stem =
        [&b".xml"[..], b".json", b".php"].iter().find_map(|ending| name.strip_suffix(*ending));
    matches!(stem.unwrap_or(name), b"feed" | b"rss" | b"rss2" | b"atom")
}

/// A file or a folder that no site means to serve.
#[inline(always)]
fn is_secret(segment: &[u8]) -> bool {
    match segment {
        [b'.', hidden @ ..] => {
            hidden.starts_with(b"env.")
                || matches!(
                    hidden,
                    b"env"
                        | b"git"
                        | b"svn"
                        | b"hg"
                        | b"aws"
                        | b"ssh"
                        | b"docker"
                        | b"vscode"
                        | b"idea"
                        | b"ds_store"
                        | b"htpasswd"
                        | b"htaccess"
                        | b"npmrc"
                        | b"git-credentials"
                        | b"bash_history"
                )
        }
        b"boaform" | b"gponform" | b"hnap1" | b"_ignition" | b"web-inf" => true,
        _ => false,
    }
}

/// A file by which scanners look for a known weakness, or for a shell that another left.
fn is_hole(parent: Parent, name: &[u8]) -> bool {
    name.starts_with(b"wp-config.")
        || matches!(
            name,
            b"phpinfo.php"
                | b"eval-stdin.php"
                | b"setup-config.php"
                | b"wlwmanifest.xml"
                | b"shell.php"
                | b"c99.php"
                | b"wso.php"
                | b"alfa.php"
                | b"setup.cgi"
                | b"id_rsa"
                | b"sftp-config.json"
                | b"web.config"
                | b"win.ini"
                | b"backup.sql"
                | b"dump.sql"
                | b"database.sql"
                | b"db.sql"
        )
        || matches!(
            (parent, name),
            (Parent::Etc, b"passwd")
                | (Parent::Actuator, b"env" | b"heapdump")
                | (Parent::CgiBin, b"luci")
        )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_have_the_kinds_that_their_owners_would_give_them() {
        let cases = [
            (
                Kind::Page,
                "/ /blog/api-design /docs/api/users /api/index.html /feedback /images.php",
            ),
            (
                Kind::Page,
                "/posts/node.js-tips /images/ /tag/images/2 /jobs/administrator /v2/docs/a",
            ),
            (Kind::Page, "/wp-admin/ /static/about.html /r/.gitignore /blog/graphql /a%00b"),
            (Kind::Asset, "/a.css /image/1/150x150 /_next/image /hls/1.ts /robots.txt /blog/a.png"),
            (Kind::Asset, "/pma/themes/a.css /.well-known/security.txt /api/logo.png /app.wasm"),
            (Kind::Download, "/guide.pdf /tool-1.2.tar.gz /static/terms.pdf"),
            (Kind::Feed, "/feed/ /blog/feed /atom.xml /a.rss /feeds/posts/default"),
            (
                Kind::Api,
                "/api/cart /v1/servers /graphql /wp-admin/admin-ajax.php /api/a.json /healthz",
            ),
            (Kind::Probe, "/.env /app/.env.local /.git/config //xmlrpc.php /a/../etc/passwd /pma/"),
        ];
        for (kind, paths) in cases {
            for path in paths.split(' ') {
                assert_eq!(Target::of_path(path.as_bytes()).kind(), kind, "{path}");
            }
        }
    }

    #[test]
    fn a_file_that_a_browser_opens_is_no_page_unless_it_is_served_as_one() {
        let kind = |path: &str, served| Target::of_path(path.as_bytes()).as_served(served).kind();
        assert_eq!(kind("/a.zip", Served::Navigation), Kind::Download);
        assert_eq!(kind("/api/intro", Served::Navigation), Kind::Page);
        assert_eq!(kind("/blob/a.pdf", Served::Document), Kind::Page);
    }

    #[test]
    fn a_few_parameters_make_a_page_something_else() {
        for (query, kind) in [
            ("a=1&_rsc=x", Kind::Prefetch),
            ("flav=rss20", Kind::Feed),
            ("feed=following", Kind::Page),
            ("author=2", Kind::Probe),
            ("author=ann", Kind::Page),
        ] {
            assert_eq!(Target::of_query(query.as_bytes()).kind(), kind, "{query}");
        }
    }
}
