"""Drive Chromium and Firefox on a page, as a reader would. Neither browser looks up any host."""

import base64
import os
import re
from contextlib import contextmanager

os.environ |= {"SE_OFFLINE": "true", "SE_AVOID_STATS": "true"}  # Selenium fetches no driver and reports nothing

HEIGHT = 768
CHROMIUM = [
    "--headless",
    "--no-sandbox",  # or it will not start as root
    "--disable-gpu",
    "--disable-smooth-scrolling",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
FIREFOX = {"network.dns.disabled": True, "general.smoothScroll": False}
WATCH = """() => {
    window.faults = [];
    for (const type of ["error", "unhandledrejection", "securitypolicyviolation"])
        addEventListener(type, (event) => faults.push(`${type}: ${event.message ?? event.reason ?? event.blockedURI}`));
    for (const level of ["log", "warn", "error"]) console[level] = (...parts) => faults.push(parts.join(" "));
    window.alert = (text) => faults.push(`alert: ${text}`);
}"""
CUT_OFF = """return all(".chart svg").flatMap((svg) => {
    const { left, right } = svg.getBoundingClientRect();
    const outside = (box) => box.width && (box.left < left - 2 || box.right > right + 2);
    const shown = [...svg.querySelectorAll("text:not([opacity='0'])")];
    return shown.filter((text) => outside(text.getBoundingClientRect())).map((text) => text.textContent);
})"""


@contextmanager
def launched(name, program, forced_colours=False):
    """`program` finds a program's path by its name."""
    from selenium import webdriver

    if name == "chromium":
        options, service = webdriver.ChromeOptions(), webdriver.ChromeService(program("chromedriver"))
        options.binary_location = program("chromium")
        options.arguments.extend(CHROMIUM)
    else:
        options, service = webdriver.FirefoxOptions(), webdriver.FirefoxService(program("geckodriver"))
        options.binary_location = program("firefox-esr")
        options.add_argument("-headless")
        theme = {"browser.display.document_color_use": 2, "browser.display.background_color": "#000000"}
        theme |= {"browser.display.foreground_color": "#ffffff", "browser.display.use_system_colors": False}
        for setting in (FIREFOX | (theme if forced_colours else {})).items():
            options.set_preference(*setting)
    options.enable_bidi = True
    with (webdriver.Chrome if name == "chromium" else webdriver.Firefox)(options, service) as driver:
        driver.set_script_timeout(120)
        driver.script.pin(WATCH)
        if name == "chromium" and forced_colours:
            features = {"forced-colors": "active", "prefers-color-scheme": "dark"}
            features = [{"name": key, "value": value} for key, value in features.items()]
            driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        yield Browser(driver)


class Browser:
    def __init__(self, driver):
        self.driver, self.path, self.width = driver, None, None

    def js(self, body, *arguments):
        """Run the body of a function, which has `all(selector)` and `one(selector)`."""
        helpers = "const all = (css) => [...document.querySelectorAll(css)], one = (css) => all(css)[0];"
        return self.driver.execute_script(f"return (async () => {{ {helpers} {body} }})()", *arguments)

    def until(self, condition):
        self.js(f"while (!({condition}) && !faults.length) await new Promise((done) => setTimeout(done, 20));")
        faults = self.js("return faults")
        assert not faults, faults

    def settle(self):
        self.js("await new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")

    def resize(self, width, height=HEIGHT):
        size = {"width": width, "height": height}
        self.driver.browsing_context.set_viewport(context=self.driver.current_window_handle, viewport=size)
        self.width = width
        self.settle()

    def open(self, path, width=1366, address=""):
        """Load a page afresh. It must draw every chart, fit its window, fetch nothing and log nothing."""
        self.driver.get("about:blank")
        self.resize(width)
        self.driver.get(path.as_uri() + address)
        self.path = path
        self.until("'ready' in document.body.dataset")
        assert self.js("return all('[data-chart]').filter((chart) => !chart.querySelector('.role-mark > *'))") == []
        assert self.js("return performance.getEntriesByType('resource').length") == 0
        assert path.stat().st_size < 3e6
        return self.checked()

    def visit(self, path, width):
        """A page as it opens. One that is open already is only put back, which is far quicker."""
        if path != self.path:
            return self.open(path, width)
        if width != self.width:
            self.resize(width)
        self.js("""document.activeElement.blur(); history.replaceState(null, "", "#");
            dispatchEvent(new Event("hashchange")); scrollTo(0, 0)""")
        self.settle()
        return self.checked()

    def checked(self):
        assert self.js("return document.documentElement.scrollWidth") <= self.width
        assert self.js("return document.body.innerText.match(/undefined|NaN|\\bnull\\b/)") is None
        faults = self.js("return faults") + self.js(CUT_OFF)
        assert not faults, faults
        return self

    def texts(self, selector):
        return self.js("return all(arguments[0]).map((element) => element.textContent)", selector)

    def text(self, selector):
        """What a reader sees there."""
        return " ".join(self.js("return one(arguments[0]).innerText", selector).split())

    def live(self, name):
        return self.texts(f"[data-live={name}]")[0]

    def figures(self, chart):
        """What each mark of a chart says when it is pointed at."""
        selector = f"[data-chart={chart}] .role-mark > [aria-label]"
        return self.js("return all(arguments[0]).map((mark) => mark.getAttribute('aria-label'))", selector)

    def boxes(self, selector):
        return self.js("return all(arguments[0]).map((each) => each.getBoundingClientRect().toJSON())", selector)

    def lightness(self, selector, part):
        """From 0 to 255, for one of the colours of each element."""
        colours = self.js(
            "return all(arguments[0]).map((each) => getComputedStyle(each)[arguments[1]])", selector, part
        )
        return [sum(map(int, re.findall(r"\d+", colour)[:3])) / 3 for colour in colours]

    def click(self, selector, index=0, pointer="mouse", across=0.5):
        """Press on an element, with a "mouse" or by "touch", at a share of its width."""
        from selenium.webdriver.common.actions.action_builder import ActionBuilder
        from selenium.webdriver.common.actions.pointer_input import PointerInput

        box = self.js(
            """const element = all(arguments[0]).at(arguments[1]);
            if (!element.closest("nav")) element.scrollIntoView({ block: "center" });
            await new Promise(requestAnimationFrame);
            return element.getBoundingClientRect().toJSON()""",
            selector,
            index,
        )
        actions = ActionBuilder(self.driver, mouse=PointerInput(pointer, pointer), duration=0)
        x, y = box["x"] + across * box["width"], box["y"] + box["height"] / 2
        actions.pointer_action.move_to_location(round(x), round(y)).pointer_down().pointer_up()
        actions.perform()
        self.settle()

    def focus(self, selector):
        self.js("one(arguments[0]).focus()", selector)

    def press(self, *keys):
        """Type text, or a key by its name in capitals."""
        from selenium.webdriver import ActionChains, Keys

        typed = (getattr(Keys, key, key) if key.isupper() else key for key in keys)
        ActionChains(self.driver, duration=0).send_keys(*typed).perform()
        self.settle()

    def search(self, text):
        self.js("one('#context').blur(); one('#context').focus()")
        self.press(text, "ENTER")

    def pdf(self):
        from selenium.webdriver.common.print_page_options import PrintOptions

        return base64.b64decode(self.driver.print_page(PrintOptions()))
