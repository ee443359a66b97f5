"""Line icons on a 16-unit grid, one path each."""

from functools import cache

from markupsafe import Markup

_RING = "M14 8A6 6 0 1 1 2 8a6 6 0 0 1 12 0"
_PATHS = {
    "alert": "M8 2.2 14.3 13.3H1.7zM8 6.5v3M8 11.4v.1",
    "arrow-down": "M8 3v10M4 9l4 4 4-4",
    "arrow-left": "M13 8H3M7 4 3 8l4 4",
    "arrow-right": "M3 8h10M9 4l4 4-4 4",
    "arrow-up": "M8 13V3M4 7l4-4 4 4",
    "bell": "M4 7a4 4 0 0 1 8 0c0 3 1.5 4.5 1.5 4.5h-11S4 10 4 7M6.7 13.8h2.6",
    "block": f"{_RING}M3.8 3.8l8.4 8.4",
    "chain": "M6.7 9.3l2.6-2.6M7.3 4.5l1-1a3 3 0 0 1 4.2 4.2l-1 1M8.7 11.5l-1 1a3 3 0 0 1-4.2-4.2l1-1",
    "chart": "M2 2.5v11h12M4.8 10l2.7-3.3 2.3 2L13.5 4",
    "check": "M3 8.5l3.2 3.2L13 4.5",
    "chevron-down": "M4 6l4 4 4-4",
    "chevron-left": "M10 4 6 8l4 4",
    "chevron-right": "M6 4l4 4-4 4",
    "clock": f"{_RING}M8 4.8V8l2.2 1.4",
    "code": "M5.5 4.5 2 8l3.5 3.5M10.5 4.5 14 8l-3.5 3.5",
    "commit": "M10.5 8a2.5 2.5 0 1 1-5 0 2.5 2.5 0 0 1 5 0M1.5 8h4M10.5 8h4",
    "compare": "M2 3.5h4.5v9H2zM9.5 3.5H14v9H9.5z",
    "copy": "M6 6h7.5v7.5H6zM10 3.8V2.5H2.5V10h1.3",
    "dataset": "M2 3h12v10H2zM2 6.4h12M2 9.7h12M6 6.4V13",
    "diff": "M8 2.5v7M4.5 6h7M4.5 13h7",
    "document": "M3.5 2H9l3.5 3.5V14h-9zM9 2v3.5h3.5M6 8.5h4M6 11h4",
    "download": "M8 2.5V10M5 7.2l3 3 3-3M2.5 11v2.5h11V11",
    "edit": "M2.5 13.5l.7-3L11 2.7 13.3 5l-7.8 7.8zM9.5 4.2l2.3 2.3",
    "external": "M7 3.5H2.5v10h10V9M9.5 2.5h4v4M13.5 2.5l-6 6",
    "filter": "M2.5 4h11M4.5 8h7M6.5 12h3",
    "flask": "M5.5 2h5M6.5 2v4.5L2.8 13.5h10.4L9.5 6.5V2M4.8 10h6.4",
    "home": "M2.5 7 8 2.3 13.5 7v6.5H10v-4H6v4H2.5z",
    "inbox": "M2 9l2-6h8l2 6v4H2zM2 9h3.5l1 1.8h3l1-1.8H14",
    "info": f"{_RING}M8 7.5V11M8 5.1v.1",
    "key": "M7.5 10.8a2.7 2.7 0 1 1-5.4 0 2.7 2.7 0 0 1 5.4 0M6.8 8.8l6.2-6.2M11 4.6l2 2",
    "keyboard": "M1.5 4h13v8h-13zM4.3 6.7h.1M6.7 6.7h.1M9.2 6.7h.1M11.6 6.7h.1M5.5 9.5h5",
    "lock": "M3.5 7h9v6.5h-9zM5.5 7V5a2.5 2.5 0 0 1 5 0v2",
    "menu": "M2.5 4h11M2.5 8h11M2.5 12h11",
    "message": "M2 3h12v8H7.5l-3 2.7V11H2z",
    "minus": "M3.5 8h9",
    "model": "M8 1.8C8.5 5.5 10.5 7.5 14.2 8 10.5 8.5 8.5 10.5 8 14.2 7.5 10.5 5.5 8.5 1.8 8 5.5 7.5 7.5 5.5 8 1.8",
    "more": "M3 8a.5.5 0 1 0 0-.01M7.5 8a.5.5 0 1 0 0-.01M12 8a.5.5 0 1 0 0-.01",
    "paperclip": "M13 7.5l-5 5A3.1 3.1 0 0 1 3.5 8l5.2-5.2a2.1 2.1 0 0 1 3 3L6.6 10.9a1 1 0 0 1-1.5-1.5L9.5 5",
    "pass": f"{_RING}M5.4 8.2l1.8 1.8 3.4-3.7",
    "play": "M4.5 2.8 13 8l-8.5 5.2z",
    "plus": "M8 3v10M3 8h10",
    "prompt": "M2 3h12v10H2zM4.8 6.2 6.8 8l-2 1.8M8.5 10h2.7",
    "question": f"{_RING}M6.3 6.4A1.7 1.7 0 1 1 8 8.2v.7M8 11.1v.1",
    "rocket": "M8 11V2.5M4.5 6 8 2.5 11.5 6M3 13.5h10",
    "search": "M11.5 7a4.5 4.5 0 1 1-9 0 4.5 4.5 0 0 1 9 0M10.3 10.3l3.4 3.4",
    "settings": "M2 4.5h7M12 4.5h2M2 11.5h2M7 11.5h7M9 2.8h3v3.4H9zM4 9.8h3v3.4H4z",
    "shield": "M8 1.8l5 1.9V8c0 3-2.2 5.2-5 6.2C5.2 13.2 3 11 3 8V3.7z",
    "sign-out": "M6.5 2.5h-4v11h4M6.5 8H14M11 5l3 3-3 3",
    "split": "M2 8h4l3.5-4H14M6 8l3.5 4H14",
    "tag": "M2.3 2.3h5.5l6 6-5.5 5.5-6-6zM5.3 5.3h.1",
    "theme": f"{_RING}M8 2v12M8 5.5l3-2.6M8 9l5-4.2M8 12.5l6-5",
    "tool": "M9.8 2.2a3.6 3.6 0 0 0-3 4.9L2.2 11.7l2.1 2.1 4.6-4.6a3.6 3.6 0 0 0 4.9-3.9L11.5 7 9 4.5z",
    "trace": "M2 3.5h8M5 8h9M7.5 12.5H12",
    "trash": "M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.6 9h6.8l.6-9",
    "undo": "M5.5 3 2.5 6l3 3M2.5 6h7.3a3.5 3.5 0 0 1 0 7H6.5",
    "upload": "M8 10.2V2.7M5 5.5l3-3 3 3M2.5 11v2.5h11V11",
    "user": "M10.6 5.2a2.6 2.6 0 1 1-5.2 0 2.6 2.6 0 0 1 5.2 0M2.8 13.8c.5-2.4 2.5-3.6 5.2-3.6s4.7 1.2 5.2 3.6",
    "x": "M4 4l8 8M12 4l-8 8",
}


@cache
def icon(name: str) -> Markup:
    return Markup(f'<svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d="{_PATHS[name]}"/></svg>')
