package lerobot

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"
)

// A taskList numbers the tasks of a new data set. Those of its first source keep their order.
type taskList struct {
	texts   []string
	numbers map[string]int
	sources map[*DataSet]map[int]string
}

func (l *taskList) number(task string) int64 {
	if _, known := l.numbers[task]; !known {
		l.numbers[task], l.texts = len(l.texts), append(l.texts, task)
	}
	return int64(l.numbers[task])
}

func (l *taskList) of(d *DataSet) (tasks map[int]string, err error) {
	if l.sources == nil {
		l.numbers, l.sources = map[string]int{}, map[*DataSet]map[int]string{}
	}
	if tasks, known := l.sources[d]; known || !d.hasTables() {
		return tasks, nil
	}
	tasks, err = d.readTasks()
	for _, index := range slices.Sorted(maps.Keys(tasks)) {
		l.number(tasks[index])
	}
	l.sources[d] = tasks
	return tasks, err
}

// renumber returns an item's rows with the new numbers of their tasks, and the episode's tasks.
func (l *taskList) renumber(item Item, rows columns) (columns, []string, error) {
	known, err := l.of(item.Set)
	if err != nil {
		return nil, nil, err
	}
	indices, used := rows.find(taskIndex).numbers(), slices.Clone(item.Episode.Tasks)
	numbers := make([]int64, item.Length)
	for row := range numbers {
		task, listed := item.Episode.Caption(), true
		if len(known) > 0 && len(indices) == len(numbers) {
			task, listed = known[int(indices[row])]
		}
		if !listed {
			return nil, nil, item.Set.Errorf("has a task_index of %g in %s, and no such task; download all of meta/", indices[row], item.Episode.Name())
		}
		if numbers[row] = l.number(task); len(item.Episode.Tasks) == 0 && !slices.Contains(used, task) {
			used = append(used, task)
		}
	}
	rows = rows.with(newColumn(taskIndex, numbers))

	for i, c := range rows { // GR00T's annotations are numbers of tasks too
		if strings.HasPrefix(c.name, "annotation.") && len(c.leaves) == 1 {
			values := slices.Clone(c.values())
			for at, v := range values {
				if task, listed := known[int(v.Int64())]; listed && v.Kind() == parquet.Int64 {
					values[at] = parquet.Int64Value(l.number(task)).Level(v.RepetitionLevel(), v.DefinitionLevel(), 0)
				}
			}
			rows[i].leaves = [][]parquet.Value{values}
		}
	}
	return rows, used, nil
}

// taskFrame tells pandas that the tasks are the index of its frame, which is where LeRobot looks for them.
const taskFrame = `{"index_columns": ["task"], "column_indexes": [], "pandas_version": "2.2.3", "columns": [` +
	`{"name": "task_index", "field_name": "task_index", "pandas_type": "int64", "numpy_type": "int64", "metadata": null}, ` +
	`{"name": "task", "field_name": "task", "pandas_type": "unicode", "numpy_type": "object", "metadata": null}]}`

func (l *taskList) write(folder string) error {
	table := &tableWriter{folder: folder, pattern: "meta/tasks.parquet", options: []parquet.WriterOption{parquet.KeyValueMetadata("pandas", taskFrame)}}
	err := table.add(columns{series(taskIndex, len(l.texts), func(row int) int64 { return int64(row) }), newColumn("task", l.texts)})
	return cmp.Or(err, table.close())
}
