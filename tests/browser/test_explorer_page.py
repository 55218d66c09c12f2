"""The explorer as one HTML file."""

from itertools import combinations

import numpy as np
import pytest
from playwright.sync_api import expect

from hw3.embeddings import Embeddings, load
from hw3.plots.playback import Playback
from hw3.plots.widget import Explorer

MARKUP = "</script><b>bold</b>"


@pytest.fixture(scope="module")
def page_url(tmp_path_factory):
    shipped = load(limit=3000)
    random = np.random.default_rng(0).normal(size=shipped.vectors.shape)
    tables = {
        "words": shipped,
        "training": Playback(shipped.words, [random, random / 9, shipped.vectors], [9.0, 7.0]),
        "odd": Embeddings(["ship", "shit", MARKUP, "sea"], np.eye(4) + 0.1),
    }
    explorer = Explorer(tables, "")
    explorer.add_tsne("odd")
    return explorer.save(tmp_path_factory.mktemp("explorer") / "explorer.html").as_uri()


@pytest.fixture
def explorer(page, page_url):
    """The open page. The test fails on a script error or on any other request."""
    problems = []
    page.on("pageerror", problems.append)
    page.on("request", lambda request: request.url.startswith(page_url) or problems.append(request))
    page.emulate_media(reduced_motion="reduce")
    page.goto(page_url)
    expect(page.locator(".map-word").first).to_be_visible(timeout=30_000)
    yield page
    assert problems == []


def get_labels(page):
    """Return each label's rectangle by its text, after the next frame is drawn."""
    return page.evaluate("""async () => {
        for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
        const texts = [...document.querySelectorAll(".surface text")];
        const getEntry = (text) => [text.textContent, text.getBoundingClientRect().toJSON()];
        return Object.fromEntries(texts.map(getEntry));
    }""")


def test_map_pans_zooms_and_restores_its_view_from_the_address(explorer):
    expect(explorer.locator(".caption").first).to_contain_text("% of the variance")
    before = get_labels(explorer)
    explorer.mouse.move(600, 400)
    explorer.mouse.down()
    explorer.mouse.move(640, 400, steps=2)
    explorer.mouse.up()
    panned = get_labels(explorer)
    assert {round(panned[w]["x"] - before[w]["x"]) for w in panned.keys() & before.keys()} == {40}

    explorer.mouse.wheel(0, -800)
    explorer.wait_for_url(lambda url: "camera=" in url and not url.endswith("_1.00000"))
    zoomed = get_labels(explorer)
    assert len(zoomed.keys() - panned.keys()) > 20
    explorer.reload()
    assert len(get_labels(explorer).keys() ^ zoomed.keys()) < 5


def test_hover_names_a_word_and_a_click_ranks_its_neighbours(explorer):
    word, box = next(iter(get_labels(explorer).items()))
    dot = box["x"] + box["width"] / 2, box["bottom"] + 4
    explorer.mouse.move(*dot)
    expect(explorer.locator(".tooltip").first).to_have_text(word)
    explorer.mouse.click(*dot)
    [(nearest, _)] = load(limit=3000).neighbours(word, 1)
    expect(explorer.locator(".ranking .name").first).to_have_text(nearest.replace("_", " "))
    expect(explorer.get_by_role("button", name="PCA map", pressed=True)).to_be_visible()


def test_keyboard_completes_queries_and_follows_a_neighbour(explorer):
    explorer.keyboard.type("/king - man + woma")
    expect(explorer.locator(".ranking li")).to_have_count(0)
    explorer.keyboard.press("Tab")
    expect(explorer.locator(".reading")).to_contain_text("Read as king − man + woman")
    assert set(get_labels(explorer)) == {"king", "man", "woman", "queen"}
    explorer.locator(".ranking button").first.press("Enter")
    expect(explorer.get_by_label("Query")).to_have_value("queen")
    expect(explorer.locator(".ranking button").first).to_be_focused()
    before = get_labels(explorer)["0.80"]["x"]
    explorer.get_by_role("application").press("ArrowLeft")
    assert get_labels(explorer)["0.80"]["x"] == pytest.approx(before + 60, abs=1)


def test_playback_is_compared_with_a_fixed_table(explorer, page_url):
    explorer.goto(f"{page_url}#table=training&compare=words&query=two&progress=0")
    training, fixed = (panel.locator(".name").first for panel in explorer.locator(".panel").all())
    expect(fixed).to_have_text("three")
    expect(training).not_to_have_text("three")
    expect(explorer.locator(".readout")).to_contain_text("loss 9.00")
    explorer.get_by_role("button", name="Play").click()
    expect(training).to_have_text("three")
    expect(explorer.locator(".readout")).to_contain_text("step 2 of 2loss 7.00")


@pytest.mark.parametrize("view", ["pca", "tsne"])
def test_words_stay_text_and_offensive_ones_are_hidden(explorer, page_url, view):
    explorer.goto(f"{page_url}#table=odd&view={view}&camera=bad&progress=bad&compare=bad")
    expect(explorer.get_by_role("button", pressed=True)).to_have_attribute("value", view)
    assert set(get_labels(explorer)) == {"ship", "sea", MARKUP}
    explorer.locator("text", has_text="bold").click(force=True)
    expect(explorer.locator(".reading b")).to_have_text(f"the neighbours of {MARKUP}")


def test_phone_shows_the_plot_and_the_ranking_without_scrolling(explorer):
    explorer.set_viewport_size({"width": 375, "height": 700})
    explorer.get_by_label("Query").fill("king")
    explorer.get_by_role("button", name="Query").click()
    expect(explorer.locator(".ranking li").last).to_be_in_viewport(ratio=0.9)
    assert set(explorer.locator(".name").all_text_contents()) <= set(get_labels(explorer))
    assert explorer.evaluate("document.documentElement.scrollWidth") == 375


def test_back_and_forward_visit_committed_queries_only(explorer):
    query = explorer.get_by_label("Query")
    query.press_sequentially("king", delay=250)  # longer than ADDRESS_DELAY_MS
    query.press("Enter")
    query.fill("water")
    explorer.locator(".ranking button").first.click()
    neighbour = query.input_value()
    for expected in "water", "king", "":
        explorer.go_back()
        expect(query).to_have_value(expected)
    for expected in "king", "water", neighbour:
        explorer.go_forward()
        expect(query).to_have_value(expected)


def test_click_works_when_history_is_not_writable(explorer):
    explorer.evaluate("""() => {
        history.pushState = history.replaceState = () => {
            throw new DOMException("history is not writable", "SecurityError");
        };
    }""")
    explorer.get_by_label("Query").fill("king")
    explorer.locator(".ranking button").first.click()
    expect(explorer.get_by_label("Query")).not_to_have_value("king")


def test_enter_removes_completions_and_keeps_corrections(explorer):
    query, suggestions = explorer.get_by_label("Query"), explorer.locator(".suggestions button")
    query.fill("he to she")
    expect(suggestions.first).to_be_visible()
    query.press("Enter")
    expect(suggestions).to_have_count(0)
    query.fill("kign, water")
    query.press("Enter")
    expect(suggestions.filter(has_text="king")).to_be_visible()


def test_comparison_names_the_table_that_lacks_a_word(explorer, page_url):
    explorer.goto(f"{page_url}#compare=odd&query=king")
    expect(explorer.locator(".note")).to_have_text("odd: “king” is not among these 4 words.")


def test_axis_labels_stay_on_their_rows_on_a_phone(explorer):
    explorer.set_viewport_size({"width": 375, "height": 700})
    explorer.get_by_label("Query").fill("he to she: herself, government, international, himself")
    labels, names = get_labels(explorer), explorer.locator(".name").all_text_contents()
    for name, stem in zip(names, explorer.locator(".stem").all(), strict=True):
        stem_y = stem.evaluate("(stem) => stem.getBoundingClientRect().y")
        assert labels[name]["y"] + labels[name]["height"] / 2 == pytest.approx(stem_y, abs=4)
    last_row = explorer.locator(".ranking button").last
    expect(last_row).to_contain_text("−")
    expect(last_row).to_have_css("--bar-angle", "-90deg")


def test_map_labels_return_after_a_transition_and_do_not_overlap(explorer):
    explorer.emulate_media(reduced_motion="no-preference")
    explorer.get_by_role("button", name="PCA map").click()
    explorer.get_by_label("Query").fill("king")
    expect(explorer.locator("text.muted").first).to_be_visible()
    for a, b in combinations(get_labels(explorer).values(), 2):
        assert min(a["right"], b["right"]) <= max(a["x"], b["x"]) or abs(a["y"] - b["y"]) > 14


def test_ranking_reuses_its_rows_and_resets_its_scroll_position(explorer):
    explorer.get_by_label("Query").fill("king top 30")
    first_row = explorer.locator(".ranking li").first.element_handle()
    explorer.locator(".ranking li").last.scroll_into_view_if_needed()
    get_labels(explorer)  # waits for the frame that dispatches the scroll event
    explorer.get_by_label("Query").fill("two top 30")
    assert "three" in first_row.inner_text()
    expect(explorer.locator(".ranking li").first).to_be_in_viewport()


def test_pinch_zooms(explorer):
    session = explorer.context.new_cdp_session(explorer)
    for kind, offset in ("touchStart", 50), ("touchMove", 100):
        points = [{"x": 600 + sign * offset, "y": 400, "id": sign + 1} for sign in (-1, 1)]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    explorer.wait_for_url(lambda url: url.endswith("_2.00000"), timeout=30_000)
