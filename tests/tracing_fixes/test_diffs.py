"""What a larger repair looks like."""

from tracing_fixes.harness import assert_declined, assert_repaired, model

CHECK = "if {0}.dim() != 3:\n    raise ValueError('rank')\n"


def helpers(source):
    return [line for line in source.splitlines() if line.startswith("def _")]


def test_equal_code_shares_one_helper(tmp_path):
    source = model(CHECK.format("x") + "y = self.fc(x)\n" + CHECK.format("y") + "return y")
    assert helpers(assert_repaired(source, tmp_path, safe=True)) == ["def _check_rank(x):"]


def test_neighbouring_checks_share_one_helper(tmp_path):
    source = model(CHECK.format("x") + "if x.size(-1) != 8:\n    raise ValueError('width')\nreturn self.fc(x)")
    assert len(helpers(assert_repaired(source, tmp_path, safe=True))) == 1


def test_a_test_of_the_type_joins_its_neighbours(tmp_path):
    typed = "if not isinstance(x, torch.Tensor):\n    raise TypeError('type')\n"
    source = model(typed + CHECK.format("x") + "return self.fc(x)", signature="x: torch.Tensor")
    assert len(helpers(assert_repaired(source, tmp_path, safe=True))) == 1


def test_the_layer_that_a_loop_goes_through_stays_in_the_graph(tmp_path):
    source = model("return torch.stack([row * 2 for row in self.fc(x)])")
    assert "(self.fc(x)))" in assert_repaired(source, tmp_path, safe=True)


def test_annotations_and_every_comment_are_kept(tmp_path):
    body = "# above\nif x.size(1) > 3:  # beside\n    # inside\n    x = x * 2  # last\nreturn self.fc(x)"
    after = assert_repaired(model(body, signature="x: torch.Tensor"), tmp_path, safe=True)
    assert helpers(after) == ["def _update_x_by_shape(x: torch.Tensor):"]
    assert [after.count(f"# {word}") for word in ("above", "beside", "inside", "last")] == [1] * 4


def test_a_comment_inside_a_rewritten_expression_is_kept(tmp_path):
    source = model("return self.fc(x).reshape(\n    *x.shape[:-1],  # leading\n    2,  # heads\n    4,\n)")
    after = assert_repaired(source, tmp_path, safe=True)
    assert (after.count("# leading"), after.count("# heads")) == (1, 1)


def test_new_lines_are_no_longer_than_the_files_own(tmp_path):
    names = [f"the_{word}_rather_long_name" for word in ("first", "second", "third", "fourth")]
    body = "".join(f"{name} = x + {index}\n" for index, name in enumerate(names)) + "if x.size(1) > 3:\n"
    body += "".join(f"    x = x + {name}\n" for name in names) + "return self.fc(x)"
    after = assert_repaired(model(body, signature="x: torch.Tensor"), tmp_path, safe=True)
    assert max(map(len, after.splitlines())) <= 88


def test_continuation_lines_still_line_up(tmp_path):
    body = "return self.fc(x) * torch.stack([len(x) * x.sum(), torch.add(x.sum(),\n" + " " * 61 + "1)]).sum()"
    lines = assert_repaired(model(body), tmp_path, safe=True).splitlines()
    assert not any(line.startswith(" " * 69 + "1") for line in lines)


def test_a_dict_that_is_filled_from_a_proxy_is_not_left_empty(tmp_path):
    source = model("found = {}\nfound.update(enumerate(self.fc(x)))\nreturn found")
    assert_declined(source, tmp_path, "would keep")


def test_a_result_that_the_caller_tests_does_not_become_a_proxy(tmp_path):
    method = "\n    def has_rows(self, x):\n        for row in x:\n            return True\n        return False\n"
    source = model("return self.fc(x) if self.has_rows(x) else x") + method
    assert_declined(source, tmp_path, "tests its result")


def test_a_counter_that_is_read_and_increased_is_one_parameter(tmp_path):
    source = model("row = x.size(1) // 2\nwhile x[0, row, 0] > 99:\n    row += 1\nreturn self.fc(x) * row")
    (helper,) = helpers(assert_repaired(source, tmp_path, safe=False))
    assert helper.endswith("(x, row: int):")


def test_the_helpers_of_several_modes_are_named_after_them(tmp_path):
    arms = (
        f"if self.mode == {mode!r}:\n    y = {mode}(row for row in self.fc(x).sum((1, 2)))" for mode in ("sum", "max")
    )
    source = model("y = x\n" + "\nel".join(arms) + "\nreturn y", "self.mode = 'sum' if rate else 'max'")
    names = [each.partition("(")[0] for each in helpers(assert_repaired(source, tmp_path, safe=True))]
    assert names == ["def _compute_y_for_sum", "def _compute_y_for_max"]
